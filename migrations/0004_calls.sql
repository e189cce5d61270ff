-- The calls that must outlast a process: background jobs, `at_most_once` claims, and cancels that
-- came before either. Sharing one key makes them exclude each other.
CREATE TABLE calls (
    -- The hash of organisation, session and call id.
    id TEXT PRIMARY KEY,
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    session_id TEXT,
    call_id TEXT NOT NULL,
    tool_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    -- Of a job that has not ended: when its next attempt is due, or its lease ends.
    due_at BIGINT,
    expires_at BIGINT,
    timeout_ms BIGINT NOT NULL,
    at_most_once BIGINT NOT NULL,
    -- Some attempt may have reached the endpoint; and some such attempt's answer was lost.
    sent BIGINT NOT NULL DEFAULT 0,
    in_doubt BIGINT NOT NULL DEFAULT 0,
    cancelled BIGINT NOT NULL DEFAULT 0,
    -- Rises with each lease, so that only the latest holder can write.
    lease BIGINT NOT NULL DEFAULT 0,
    -- The position in the retry schedule.
    retries BIGINT NOT NULL DEFAULT 0,
    attempts TEXT NOT NULL DEFAULT '[]',
    sealed_result TEXT,
    sealed_request TEXT
);
CREATE INDEX calls_due ON calls (org_id, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX calls_leased ON calls (due_at) WHERE state = 'running' AND due_at IS NOT NULL;
CREATE INDEX calls_dead ON calls (org_id, changed_at, id) WHERE state = 'dead';
CREATE INDEX calls_by_expiry ON calls (expires_at) WHERE expires_at IS NOT NULL;

-- Each organisation's jobs that have not ended, so that its limit costs no count.
CREATE TABLE backlogs (
    org_id TEXT PRIMARY KEY REFERENCES orgs (id) ON DELETE CASCADE,
    jobs BIGINT NOT NULL
);
