-- For wrk, with one thread: gives each call its own id, and checks every answer.
-- Arguments: the key, the body, a prefix for ids, the numbers of organisations and of tools in each
-- to choose from (0: send the body as it is), the number of end users to call for in turn (0: the
-- body's own), then an ok answer's status and texts.
-- The names chosen are those of `org_id`, `tool_name` and `end_user_id` in workload.py.

local template, orgs, tools, end_users, ok_status, marks
local sent = 0
-- Globals, because done() can read no other state of a thread.
ok, bad, first_bad = 0, 0, ""

function init(args)
  local key, body, prefix = args[1], args[2], args[3]
  orgs, tools, end_users = tonumber(args[4]), tonumber(args[5]), tonumber(args[6])
  ok_status, marks = tonumber(args[7]), { unpack(args, 8) }
  local headers = wrk.headers
  headers["Authorization"], headers["Content-Type"] = "Bearer " .. key, "application/json"
  if orgs > 0 then
    headers["Toolgate-Org"] = "org_%04d"
    math.randomseed(os.time())
  end
  -- Each slot is filled to its own length, so that Content-Length holds.
  template = wrk.format("POST", nil, headers, body):gsub("#+", function(slot)
    return prefix .. "%0" .. (#slot - #prefix) .. "d"
  end)
  template = template:gsub('_00"', '_%%02d"')
  if end_users > 0 then
    template = template:gsub('"eu_000000"', '"eu_%%06d"')
  end
end

function request()
  sent = sent + 1
  if orgs > 0 then
    return template:format(math.random(orgs) - 1, math.random(tools) - 1, sent)
  end
  if end_users > 0 then
    return template:format(sent, sent % end_users)
  end
  -- Over MCP the request has an id too.
  return template:format(sent, sent)
end

function response(status, _, body)
  local good = status == ok_status
  for _, mark in ipairs(marks) do
    good = good and body:find(mark, 1, true)
  end
  if good then
    ok = ok + 1
  else
    bad = bad + 1
    if bad == 1 then
      first_bad = status .. " " .. body
    end
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  local tally = "tally: ok=%d bad=%d lost=%d p50=%d p99=%d"
  local p50, p99 = latency:percentile(50), latency:percentile(99)
  print(tally:format(worker:get("ok"), worker:get("bad"), lost, p50, p99))
  print(worker:get("first_bad"))
end
