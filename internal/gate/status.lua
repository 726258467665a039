-- Reads the gate.
--
-- ARGV     the ceilings on writes a minute and on jobs
-- Returns  JSON; see Status in status.go

local slots = load(SLOT_STATE)
local function describe(b)
  return {limit = b.limit, used = b.used + (b.s.foreign or 0), window_seconds = (b.s.window or 60000) / 1000,
    paused_seconds = math.max(0, (b.s.paused or 0) - now) / 1000}
end
return cjson.encode({
  slots = {
    held = redis.call('SCARD', SLOTS), target = slotLimit(slots, false, tonumber(ARGV[2])),
    running_limit = slots.running, total_limit = slots.total,
    full_seconds = math.max(0, (slots.full_until or 0) - now) / 1000,
  },
  writes = describe(openBudget('writes', tonumber(ARGV[1]))),
  reads = describe(openBudget('reads', 0)),
})
