-- Gives the dispatcher what has changed, if it still leads.
--
-- KEYS     the dispatcher's hash, the events, the changed lines, all lines, the cancels, and the orphans
-- ARGV     the dispatcher's token, its next token, the most of each to return, the time,
--          the prefix of a line's key, and that of the set of a batch's lines
-- Returns  nothing to a deposed one; else the events, each changed line's name,
--          size and first member, the ids of due cancels, and whether there are orphans

if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
evenWhenFull()
redis.call('HSET', KEYS[1], 'token', ARGV[2])
local lines = {}
for _, line in ipairs(redis.call('SPOP', KEYS[3], ARGV[3])) do
  local size = redis.call('ZCARD', ARGV[5] .. line)
  redis.call(size > 0 and 'SADD' or 'SREM', KEYS[4], line)
  local batch = line:match('^[^\t]*\t[^\t]*\t([^\t]+)')
  if batch then redis.call(size > 0 and 'SADD' or 'SREM', ARGV[6] .. batch, line) end
  table.insert(lines, line)
  table.insert(lines, tostring(size))
  table.insert(lines, redis.call('ZRANGE', ARGV[5] .. line, 0, 0)[1] or '')
end
return {
  redis.call('LRANGE', KEYS[2], 0, ARGV[3] - 1), lines,
  redis.call('ZRANGEBYSCORE', KEYS[5], '-inf', ARGV[4], 'LIMIT', 0, 100), redis.call('EXISTS', KEYS[6]),
}
