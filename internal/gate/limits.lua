-- What the fleet has learned of Sume's limits. Times are in milliseconds.

local function load(key) return cjson.decode(redis.call('GET', key) or '{"new":true}') end

-- Knowledge that has not been used for an hour is learned again.
local function save(key, state)
  state.new = nil
  redis.call('SET', key, cjson.encode(state), 'PX', 3600000)
end

---------------------------------------------------------------- request budgets

-- A log of our own calls over one window is safe whether Sume's window is fixed
-- or sliding, and does not wait for replies. `foreign` is what others who share
-- the key have used. `gap` spaces calls out while the limit is in doubt.
local PROBE_GAP = 1000

local function openBudget(name, perMinute)
  local key = 'sumeq:gate:' .. name
  local b = {key = key, log = key .. ':log', s = load(key)}
  if b.s.new and name == 'writes' then b.s.gap = PROBE_GAP end
  b.window = (b.s.window or 60000) * 1.01 -- our clock and Sume's see a call at different times
  b.ceiling = perMinute > 0 and math.max(1, math.floor(perMinute * (b.s.window or 60000) / 60000)) or nil
  b.limit = b.s.limit or ((b.s.guess_until or 0) > now and b.s.guess) or b.ceiling
  if b.ceiling then b.limit = math.min(b.limit, b.ceiling) end
  b.used = redis.call('ZCOUNT', b.log, now - b.window, '+inf')
  return b
end

local function untilOldestLeaves(b)
  b.oldest = b.oldest or tonumber(redis.call('ZRANGEBYSCORE', b.log, now - b.window, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]) or now
  return b.oldest + b.window - now + 1
end

-- The calls left in the window: counting only ours, and counting everyone's.
-- Urgent calls may use the last 2%.
local function left(b, urgent)
  local reserve = (urgent or b.limit < 10) and 0 or math.max(1, math.floor(b.limit / 50))
  local ours = b.limit - reserve - b.used
  return ours, math.min(ours, (b.s.limit or b.limit) - reserve - b.used - (b.s.foreign or 0)), reserve
end

-- How long until a call may go. Zero or less is now.
local function budgetWait(b, urgent)
  local s = b.s
  local at = math.max(s.paused or 0, (s.last or 0) + (s.gap or 0))
  if not b.limit then return at - now end
  local ours, everyones, reserve = left(b, urgent)
  if ours <= 0 then
    at = math.max(at, now + untilOldestLeaves(b))
  elseif everyones <= 0 or (s.remaining and s.remaining <= reserve / 2) then
    -- Only a reply can tell when the others' share frees up.
    at = math.max(at, s.reset or 0, (s.last or 0) + PROBE_GAP)
  end
  if not urgent then at = math.max(at, s.paced or 0) end
  return at - now
end

-- Half of the budget may go in a burst. The rest is spread over the window, so
-- that it never runs dry and an urgent call always finds some.
local function spend(b)
  local s = b.s
  if b.limit and b.used + (s.foreign or 0) >= b.limit / 2 then
    local _, everyones = left(b, false)
    local even = b.window / b.limit
    local step = math.min(2.5 * even, math.max(0.9 * even, untilOldestLeaves(b) / math.max(1, everyones)))
    s.paced = math.max(s.paced or 0, now - 100) + step
  end
  s.last, s.calls, b.used = now, (s.calls or 0) + 1, b.used + 1
  b.spent = b.spent or {}
  table.insert(b.spent, now)
  table.insert(b.spent, s.calls)
end

local function saveBudget(b)
  save(b.key, b.s)
  if b.spent then
    redis.call('ZREMRANGEBYSCORE', b.log, '-inf', now - math.max(b.window, 61000))
    redis.call('ZADD', b.log, unpack(b.spent))
    redis.call('PEXPIRE', b.log, 3600000)
  end
end

-------------------------------------------------------------------------- slots

local SLOTS, SLOT_STATE = 'sumeq:slots', 'sumeq:gate:slots'
-- Until Sume names its limits. Its smallest plan takes 12 jobs.
local FIRST_WINDOW = 10
-- Sume's queue is first come, first served. One this long, as a share of the
-- running slots, keeps them full and delays an urgent job by less than a job's time.
local QUEUE_SHARE = 0.5

-- How many slots the fleet may hold. `unseen` is how many of ours Sume does not
-- count (answers and verdicts on their way) less those of other applications.
-- `delay` is how long Sume lets a job sit before it may start, and `ran` how long
-- one runs. `extra` is what proved necessary beyond that, and wears off.
local function slotLimit(s, urgent, ceiling)
  local limit
  if s.running then
    local others = math.max(0, -s.unseen, s.others)
    local reserve = urgent and (others > 0 and s.total / 50 or 0) or math.max(1, s.total / 10)
    limit = s.total - others - reserve
    if not urgent then
      local ran = s.ran and math.max(s.ran, 100) or math.huge
      local wanted = s.running * (1 + QUEUE_SHARE + (s.delay or 0) / ran) + 0.5 + s.extra + s.unseen
      -- A slot is held at least until its submit is answered, however short its job.
      limit = math.min(limit, math.max(wanted, s.running * math.max(1, 1.15 * (s.latency or 0) / ran)))
    end
  else
    limit = s.window or FIRST_WINDOW
    if urgent then limit = limit + math.max(2, limit / 2) end
  end
  if ceiling > 0 then
    limit = math.min(limit, urgent and ceiling or ceiling - math.floor(ceiling / 10))
  end
  return math.max(1, math.floor(limit))
end
