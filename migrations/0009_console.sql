-- Sign-in links that are not spent yet, and the sessions that links and keys have opened.
CREATE TABLE console_sessions (
    -- The hash of the token.
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    -- Not a reference, since TOOLGATE_ADMIN_KEY has no row.
    key_id TEXT NOT NULL,
    -- A hash of the token and the key together, so that another TOOLGATE_ADMIN_KEY ends the old one's sessions.
    key_check TEXT NOT NULL,
    kind TEXT NOT NULL,
    scopes TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX console_sessions_by_maker ON console_sessions (org_id, key_id, kind, expires_at);
CREATE INDEX console_sessions_by_expiry ON console_sessions (expires_at);

-- One hour's calls to one tool, as JSON.
CREATE TABLE tool_stats (
    tool_id TEXT NOT NULL REFERENCES tools (id) ON DELETE CASCADE,
    hour BIGINT NOT NULL,
    tally TEXT NOT NULL,
    PRIMARY KEY (tool_id, hour)
);
CREATE INDEX tool_stats_by_hour ON tool_stats (hour);

-- The same over all of an organisation's tools, so that reading it costs no sum. Whoever adds to an hour of one of its
-- tools locks that hour's row here first.
CREATE TABLE org_stats (
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    hour BIGINT NOT NULL,
    tally TEXT NOT NULL,
    PRIMARY KEY (org_id, hour)
);
CREATE INDEX org_stats_by_hour ON org_stats (hour);
