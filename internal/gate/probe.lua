-- Applies what a free read has shown about a hold.
--
-- ARGV     the hold's name and start, and the finding; see Finding in holds.go
-- Returns  nothing

evenWhenFull()
local text, finding = redis.call('HGET', HOLDS, ARGV[1]), ARGV[3]
local h = text and cjson.decode(text)
if not h or h.since ~= tonumber(ARGV[2]) then return 0 end

local idle = trialDue(h) and now - h.trial_at or 0 -- how long no request has come for the trial
-- A read that never failed may be unable to see the fault, so a trial has the first word.
local fixed = finding == 'fixed' and (h.seen_broken or h.eased or idle > 2000)
if fixed or (h.eased and now - h.eased > 20000) or (idle > 900000 and finding ~= 'hopeless') then
  local writes = openBudget('writes', 0)
  lift(h, writes)
  saveBudget(writes)
elseif finding == 'hopeless' or finding == 'short' then
  h.seen_broken, h.hopeless_until = true, finding == 'hopeless' and now + 10000 or 0
  saveHold(h)
end
return 0
