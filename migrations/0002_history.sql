CREATE TABLE call_log (
    tool_id TEXT NOT NULL REFERENCES tools (id) ON DELETE CASCADE,
    -- Microseconds, so that calls in one millisecond keep their order.
    at_micros BIGINT NOT NULL,
    call_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    end_user_id TEXT NOT NULL,
    ok BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    error TEXT
);
CREATE INDEX call_log_by_tool ON call_log (tool_id, ok, at_micros);

-- The tests of the last minute, for their sliding limit.
CREATE TABLE test_sends (
    org_id TEXT NOT NULL REFERENCES orgs (id) ON DELETE CASCADE,
    at BIGINT NOT NULL
);
CREATE INDEX test_sends_by_org ON test_sends (org_id, at);
