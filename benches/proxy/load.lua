-- For wrk, with one thread: gives each call its own id, and checks every answer.
-- Arguments: the key, the body, a prefix for ids, then an ok answer's status and texts.

local before_id, after_id, id_format, ok_status, marks
local sent = 0
-- Globals, because done() can read no other state of a thread.
ok, bad, first_bad = 0, 0, ""

function init(args)
  local key, body, prefix = args[1], args[2], args[3]
  ok_status, marks = tonumber(args[4]), { unpack(args, 5) }
  local headers = { ["Authorization"] = "Bearer " .. key, ["Content-Type"] = "application/json" }
  local slot
  before_id, slot, after_id = wrk.format("POST", nil, headers, body):match("^(.-)(#+)(.*)$")
  id_format = prefix .. "%0" .. (#slot - #prefix) .. "d"
end

function request()
  sent = sent + 1
  return before_id .. id_format:format(sent) .. after_id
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
