-- Holds, by name, and the outbox of pages about them.

local HOLDS, PAGES, FAILING = 'sumeq:gate:holds', 'sumeq:gate:pages', 'sumeq:gate:failing'

local function loadHolds()
  local holds, fields = {}, redis.call('HGETALL', HOLDS)
  for i = 2, #fields, 2 do table.insert(holds, cjson.decode(fields[i])) end
  return holds
end

local function saveHold(h) redis.call('HSET', HOLDS, h.name, cjson.encode(h)) end

-- A hold's scope is '' for everything, 'kind/' or 'kind/model'. One that has eased stops nothing.
local function covers(h, scope)
  if h.eased then return false end
  return h.scope == '' or h.scope == scope or (h.scope:sub(-1) == '/' and scope:sub(1, #h.scope) == h.scope)
end

-- A hold lets one request through now and then, unless a free read shows that it would fail.
local function trialDue(h) return h.trial_at <= now and (h.hopeless_until or 0) <= now end

local function page(event, h)
  redis.call('RPUSH', PAGES, cjson.encode({event = event, at = now, hold = h}))
end

-- Holds with one reason are one incident, but a narrow one does not hide a full stop.
local function incidentOpen(hold)
  for _, h in ipairs(loadHolds()) do
    if h.reason == hold.reason and (h.scope == '' or hold.scope ~= '') then return true end
  end
  return false
end

local function pagedKey(code) return 'sumeq:gate:paged:' .. code end

-- Pages unless the same code did so within `quiet` milliseconds.
local function pageOnce(event, h, quiet)
  if now - (tonumber(redis.call('GET', pagedKey(h.code))) or 0) < quiet then return end
  redis.call('SET', pagedKey(h.code), now, 'PX', 3600000)
  page(event, h)
end

-- Sends start again one at a time.
local function resume(writes)
  writes.s.lifted, writes.s.gap, writes.s.last = now, PROBE_GAP, 0
  wake()
end

local function lift(h, writes)
  redis.call('HDEL', HOLDS, h.name)
  redis.call('DEL', FAILING, pagedKey(h.code))
  if not incidentOpen(h) then page('ended', h) end
  if not h.eased then resume(writes) end
end
