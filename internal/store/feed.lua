-- Gives the dispatcher what has changed, if it still leads.
--
-- KEYS     the dispatcher's hash, the events, the changed lines, all lines, and the cancels
-- ARGV     the dispatcher's token, its next token, the most of each to return, the time,
--          and the prefix of a line's key
-- Returns  nothing to a deposed one; else the events, (line, size) pairs, and the ids of due cancels

if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
evenWhenFull()
redis.call('HSET', KEYS[1], 'token', ARGV[2])
local lines = {}
for _, line in ipairs(redis.call('SPOP', KEYS[3], ARGV[3])) do
  local size = redis.call('ZCARD', ARGV[5] .. line)
  redis.call(size > 0 and 'SADD' or 'SREM', KEYS[4], line)
  table.insert(lines, line)
  table.insert(lines, tostring(size))
end
return {
  redis.call('LRANGE', KEYS[2], 0, ARGV[3] - 1), lines,
  redis.call('ZRANGEBYSCORE', KEYS[5], '-inf', ARGV[4], 'LIMIT', 0, 100),
}
