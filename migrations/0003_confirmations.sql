-- Unspent `ask_first` tokens. The id is a hash of the token and of all that it is bound to.
CREATE TABLE confirmations (
    id TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX confirmations_by_expiry ON confirmations (expires_at);
