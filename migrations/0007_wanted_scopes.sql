-- The scope that an MCP server last missed in a grant. The next request for that person's consent asks for it too.
ALTER TABLE grants ADD COLUMN wanted_scope TEXT;
