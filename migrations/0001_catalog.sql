-- One set of migrations serves both engines, so columns are TEXT or BIGINT only.
-- Times are milliseconds since the Unix epoch.

-- Every write to the catalog first raises this, which also puts the writes in one order.
CREATE TABLE revision (value BIGINT NOT NULL);
INSERT INTO revision (value) VALUES (0);

-- What the latest revisions touched, for replicas to reload.
CREATE TABLE changes (
    revision BIGINT NOT NULL,
    kind TEXT NOT NULL,
    org_id TEXT NOT NULL,
    id TEXT NOT NULL
);
CREATE INDEX changes_by_revision ON changes (revision);

CREATE TABLE orgs (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    admin_emails TEXT NOT NULL,
    suspended BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
INSERT INTO orgs (id, name, admin_emails, suspended, created_at) VALUES ('default', 'Default', '[]', 0, 0);

CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    org_id TEXT REFERENCES orgs (id) ON DELETE CASCADE,
    hash TEXT NOT NULL UNIQUE,
    name TEXT,
    scopes TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_org ON api_keys (org_id);

CREATE TABLE tools (
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    definition TEXT NOT NULL,
    sealed_secret TEXT,
    sealed_headers TEXT,
    sealed_auth TEXT,
    version BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    failures TEXT NOT NULL,
    UNIQUE (org_id, name)
);

CREATE TABLE agent_tools (
    org_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    tool_id TEXT NOT NULL REFERENCES tools (id) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    PRIMARY KEY (org_id, agent_id, tool_id)
);
CREATE INDEX agent_tools_by_tool ON agent_tools (tool_id);
