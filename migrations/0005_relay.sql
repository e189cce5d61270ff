-- Which replica has each session's socket. Its holder renews the row, so a dead replica's rows expire.
CREATE TABLE app_sockets (
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    session_id TEXT NOT NULL,
    replica TEXT NOT NULL,
    -- Higher for a newer socket of the session.
    turn BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (org_id, session_id)
);

-- Messages between replicas about app calls. Each is deleted as it is read.
CREATE TABLE relay (
    id TEXT PRIMARY KEY,
    replica TEXT NOT NULL,
    sealed TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX relay_by_replica ON relay (replica);

-- The heartbeat of each replica that has sockets, by the database's clock.
CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    alive_until BIGINT NOT NULL
);
