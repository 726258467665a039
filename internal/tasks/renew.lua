-- Extends a replica's claims.
--
-- ARGV     the ids of the tasks that it is running
-- Returns  nothing

evenWhenFull()
for _, id in ipairs(ARGV) do redis.call('ZADD', CLAIMS, now + CLAIM_MS, id) end
return 0
