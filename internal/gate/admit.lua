-- Grants one call that is no task's first: a cancel, a page of the job list or a probe.
--
-- ARGV     the budget's name, and its ceiling a minute
-- Returns  {wait, now, budget used}; the call may go when wait is 0

evenWhenFull()
local b = openBudget(ARGV[1], tonumber(ARGV[2]))
local wait = budgetWait(b, true)
if wait > 0 then return {math.ceil(wait), now, b.used} end
spend(b)
saveBudget(b)
return {0, now, b.used}
