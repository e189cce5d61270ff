-- This only adds tables, so a replica that knows none of them can share the store.

CREATE TABLE integrations (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    definition TEXT NOT NULL,
    sealed_headers TEXT,
    sealed_auth TEXT,
    grant_set TEXT NOT NULL,
    version BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (org_id, name)
);

-- An integration's grants end together when their set loses its integration. They are then deleted in small writes,
-- because one cascade over a million rows would hold up every other write.
CREATE TABLE grant_sets (
    id TEXT PRIMARY KEY,
    integration_id TEXT REFERENCES integrations (id) ON DELETE SET NULL,
    -- How many it has, so that the limit costs no count.
    grants BIGINT NOT NULL
);
CREATE INDEX grant_sets_by_integration ON grant_sets (integration_id);

CREATE TABLE grants (
    -- The set's id, a slash, and the end user's id.
    id TEXT PRIMARY KEY,
    grant_set TEXT NOT NULL REFERENCES grant_sets (id),
    end_user_id TEXT NOT NULL,
    -- Null once the provider has ended the grant.
    sealed_tokens TEXT,
    -- Random, and new whenever the tokens are, so that a late writer cannot overwrite newer ones.
    stamp BIGINT NOT NULL,
    can_refresh BIGINT NOT NULL,
    scope TEXT,
    issued_at BIGINT NOT NULL,
    expires_at BIGINT,
    -- A random name for the refresh that is under way, or 0. It raises `heartbeat` for as long as it lives.
    refresher BIGINT NOT NULL,
    heartbeat BIGINT NOT NULL,
    UNIQUE (grant_set, end_user_id)
);

-- Requests for consent whose code has not been exchanged. The id is a hash of the grant's id and the `state`.
CREATE TABLE consents (
    id TEXT PRIMARY KEY,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX consents_by_expiry ON consents (expires_at);

-- More columns of `call_log`. The first release reads that table with `SELECT *`, and PostgreSQL would fail its prepared
-- statement if the table gained any.
CREATE TABLE call_outcomes (
    tool_id TEXT NOT NULL REFERENCES tools (id) ON DELETE CASCADE,
    ok BIGINT NOT NULL,
    at_micros BIGINT NOT NULL,
    call_id TEXT NOT NULL,
    outcome TEXT NOT NULL,
    status BIGINT,
    PRIMARY KEY (tool_id, ok, at_micros, call_id)
);
