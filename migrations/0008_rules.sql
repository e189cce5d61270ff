-- An organisation's `egress`, as JSON. It has a table of its own, since the first release reads all columns of `orgs`.
CREATE TABLE org_egress (
    org_id TEXT PRIMARY KEY REFERENCES orgs (id) ON DELETE CASCADE,
    lists TEXT NOT NULL
);

-- How many rows an organisation has in `counted_calls`. Whoever changes those locks this row first.
CREATE TABLE counted_totals (
    org_id TEXT PRIMARY KEY REFERENCES orgs (id) ON DELETE CASCADE,
    calls BIGINT NOT NULL
);

-- One row for each rate limit that a call counts against.
CREATE TABLE counted_calls (
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    -- A hash of the limit, and of the session or end user that it counts by.
    bucket TEXT NOT NULL,
    -- A bucket's calls are numbered without gaps, so one lookup finds the call that lies a whole limit back.
    place BIGINT NOT NULL,
    -- Random, and the same in all the rows of one attempt.
    attempt BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (bucket, attempt)
);
CREATE INDEX counted_calls_by_place ON counted_calls (bucket, place);
CREATE INDEX counted_calls_by_expiry ON counted_calls (org_id, expires_at);
