-- Holds, by name, and the outbox of pages about them.

local HOLDS, PAGES, FAILING = 'sumeq:gate:holds', 'sumeq:gate:pages', 'sumeq:gate:failing'

local function loadHolds()
  local holds, fields = {}, redis.call('HGETALL', HOLDS)
  for i = 2, #fields, 2 do table.insert(holds, cjson.decode(fields[i])) end
  return holds
end

local function saveHold(h) redis.call('HSET', HOLDS, h.name, cjson.encode(h)) end

-- A hold's scope is '' for everything, 'kind/' or 'kind/model'.
local function covers(h, scope)
  return h.scope == '' or h.scope == scope or (h.scope:sub(-1) == '/' and scope:sub(1, #h.scope) == h.scope)
end

-- A hold lets one request through now and then, unless a free read shows that it would fail.
local function trialDue(h) return h.trial_at <= now and (h.hopeless_until or 0) <= now end

local function page(event, h)
  redis.call('RPUSH', PAGES, cjson.encode({event = event, at = now, hold = h}))
end

-- Holds with one reason are one incident.
local function incidentOpen(reason)
  for _, h in ipairs(loadHolds()) do
    if h.reason == reason then return true end
  end
  return false
end

local function pagedKey(code) return 'sumeq:gate:paged:' .. code end

-- A code pages once an hour, be it for its own sake or as an outage, or again once its hold has lifted.
local function pageOnce(event, h)
  if redis.call('SET', pagedKey(h.code), 1, 'NX', 'PX', 3600000) then page(event, h) end
end

local function lift(h, writes)
  redis.call('HDEL', HOLDS, h.name)
  redis.call('DEL', FAILING, pagedKey(h.code))
  if not incidentOpen(h.reason) then page('ended', h) end
  writes.s.lifted, writes.s.gap, writes.s.last = now, PROBE_GAP, 0
  wake()
end
