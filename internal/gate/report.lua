-- Learns from answers: the budgets, the slots, and when to hold.
--
-- ARGV     one answer each, as JSON; see report.go
-- Returns  nothing

local budgets, slots = {}, nil
local function budget(name)
  budgets[name] = budgets[name] or openBudget(name, 0)
  return budgets[name]
end
local function slotState()
  slots = slots or load(SLOT_STATE)
  return slots
end

local function learnBudget(b, a)
  local s, rate = b.s, a.rate or {}
  -- A refused key is answered from the budget for callers with no key.
  local told = a.status ~= 401 and (rate.limit or 0) > 0 and rate.remaining and rate.reset
  if told and a.at >= (s.told or 0) then
    -- No reset is longer than the window, and the first of each window is as long.
    -- Sume's is a minute, so a longer one is a fluke that must not slow us for good.
    s.window = math.max(s.window or 1000, math.min(rate.reset, 60) * 1000)
    s.told, s.limit, s.remaining = a.at, rate.limit, rate.remaining
    s.reset = now + (rate.reset <= 600 and rate.reset * 1000 or s.window)
    s.foreign = math.max(0, rate.limit - rate.remaining - math.max(a.used, b.used))
  end
  if a.accepted then s.throttles = nil end
  if a.effect == 'throttle' then
    -- Calls that were in flight together are one throttle. One that follows a full wait is trouble.
    if a.at >= (s.paused or 0) then
      a.trouble, s.throttles = a.id and s.throttles ~= nil, (s.throttles or 0) + 1
      -- When Sume names no limit, one that is met again after a busy minute is taken as the limit for five.
      local again = now - (s.paused or 0) < 120000 and a.used > 100 and untilOldestLeaves(b) < 5000
      if again and not b.limit then s.guess, s.guess_until = a.used - 1, now + 300000 end
    end
    s.paused, s.gap, s.last = math.max(s.paused or 0, now + a.wait), PROBE_GAP, 0
    -- The hint is the whole of the wait.
    s.reset, s.paced = nil, nil
  elseif a.status > 0 and not a.hold_now and s.gap and a.at >= (s.paused or 0) then
    s.gap = (told and a.accepted or s.gap < 20) and 0 or s.gap / 4
  end
end

local function learnSlots(s, a)
  local l = a.limits or {}
  local running, active, queued = l.concurrency_limit, l.active_generation_jobs, l.queued_generation_jobs
  if running and l.queued_jobs_limit then
    -- A refused send held a slot of ours and none of Sume's.
    local unseen = (active and queued) and a.held - (a.accepted and 0 or 1) - active - queued or 0
    if s.running ~= running then s.unseen, s.extra, s.calm = math.min(0, unseen), 0, 0 end
    s.running, s.total = running, running + l.queued_jobs_limit
    -- Our own ended jobs hide those of others from one answer, so the highest count fades slowly.
    s.others = math.min(math.max(-unseen, (s.others or 0) - s.total / 500), math.max(0, (active or 0) + (queued or 0) - 1), s.total)
    s.unseen = s.unseen + (unseen - s.unseen) / math.max(8, math.min(running, 100))
    s.latency = s.latency and s.latency + (now - a.at - s.latency) / 20 or now - a.at
    if active and active < running and a.limited then
      -- Slots stood free although we held all that we allowed ourselves.
      s.extra, s.calm = math.min(s.extra + 0.5, l.queued_jobs_limit), 0
      if queued and queued > running / 2 then s.sitting = now end
    elseif active and active >= running then
      s.calm = s.calm + 1
      s.extra = math.max(0, s.extra - s.calm / 3000)
    end
  elseif a.started and not s.running then
    s.window = math.max(s.window or FIRST_WINDOW, math.min((s.window or FIRST_WINDOW) + 1, 2 * a.held))
  end
  if a.effect == 'full' then
    s.full_until, s.window = now + a.wait, math.max(1, a.held - 1)
  end
end

local function learnFromVerdict(s, v)
  s.full_until = nil
  if not v.ran or v.held == 0 then return end
  s.verdicts = (s.verdicts or 0) + 1
  s.ran = s.ran and s.ran + (v.ran - s.ran) / math.min(s.verdicts, 50) or v.ran
  if s.running then
    -- A job that started while others sat queued beside free slots waited only for
    -- Sume's own delay. Any other wait includes our queue, and can only lower the estimate.
    local delay = s.delay or 0
    if v.waited < delay or now - (s.sitting or 0) < v.ran + 3000 then s.delay = delay + (v.waited - delay) / 8 end
    return
  end
  -- When Sume names no limits, the time that a job queued tells how long its queue is.
  s.least_wait = math.min(s.least_wait or v.waited, v.waited)
  local share = (v.waited - s.least_wait) / math.max(s.ran, 100)
  local window, right = s.window or FIRST_WINDOW, v.held * (1 + QUEUE_SHARE) / (1 + share)
  if right > window or share > QUEUE_SHARE then s.window = math.max(2, window + (right - window) / 5) end
end

local function openHold(h, a)
  local old = redis.call('HGET', HOLDS, h.name)
  if old then
    old = cjson.decode(old)
    if old.eased and a.at >= old.eased then old.eased, old.interval, old.trial_at = nil, h.interval, now + h.interval end
    old.need_usd, old.have_usd = h.need_usd, h.have_usd
    return saveHold(old)
  end
  -- The answer is older than the fix.
  if a.at <= (budget('writes').s.lifted or 0) then return end
  h.since, h.trial_at = now, now + h.interval
  if not incidentOpen(h) then pageOnce('started', h, h.reason == 'outage' and 60000 or 0) end
  saveHold(h)
end

local holds, failing
local function learnHolds(a)
  local trouble = a.trouble or a.effect == 'trouble'
  if trouble then
    redis.call('SADD', FAILING, a.id)
    redis.call('PEXPIRE', FAILING, 3600000)
    failing = redis.call('SCARD', FAILING)
  elseif a.accepted and failing ~= 0 then
    redis.call('DEL', FAILING)
    failing = 0
  end
  if a.hold_now or (trouble and failing >= 10) then
    holds = nil
    return openHold(a.hold, a)
  end
  if a.budget ~= 'writes' or not a.scope or trouble then return end
  holds = holds or loadHolds()
  for _, h in ipairs(holds) do
    if a.at > h.since and covers(h, a.scope) then -- it was this hold's trial
      holds = nil
      if a.accepted and h.scope ~= '' then
        -- Perhaps only this request was cheap enough, so the incident stays open a while.
        h.eased = now
        saveHold(h)
        resume(budget('writes'))
      elseif a.accepted then
        lift(h, budget('writes'))
      else -- it showed nothing, so the next one need not wait
        h.trial_at, h.interval = now, h.interval / h.growth
        saveHold(h)
      end
    end
  end
end

evenWhenFull()
for _, text in ipairs(ARGV) do
  local a = cjson.decode(text)
  if a.verdict then
    learnFromVerdict(slotState(), a.verdict)
  elseif a.page then
    pageOnce('alert', a.hold, 3600000)
  else
    local b = budget(a.budget)
    if a.unused then redis.call('ZREM', b.log, a.call) end
    learnBudget(b, a)
    if a.budget == 'writes' then learnSlots(slotState(), a) end
    learnHolds(a)
  end
end
for _, b in pairs(budgets) do saveBudget(b) end
if slots then save(SLOT_STATE, slots) end
return 0
