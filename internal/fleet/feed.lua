-- Gives the dispatcher what has changed, if it still leads.
--
-- KEYS     the dispatcher's hash, the events, the changed lines, all lines, the cancels, and the orphans
-- ARGV     the dispatcher's token, its next token, the most of each to return, the time,
--          the prefix of a line's key, and those of the sets of a batch's and a caller's lines
-- Returns  nothing to a deposed one; else the events, each changed line's name,
--          size and first member, the ids of due cancels, and whether there are orphans

if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
evenWhenFull()
redis.call('HSET', KEYS[1], 'token', ARGV[2])
local lines = {}
for _, line in ipairs(redis.call('SPOP', KEYS[3], ARGV[3])) do
  local size = redis.call('ZCARD', ARGV[5] .. line)
  local change = size > 0 and 'SADD' or 'SREM'
  redis.call(change, KEYS[4], line)
  local batch = line:match('^[^\t]*\t[^\t]*\t([^\t]+)')
  if batch then redis.call(change, ARGV[6] .. batch, line) end
  local caller = line:match('^[^\t]*\t([^\t]+)')
  if caller then redis.call(change, ARGV[7] .. caller, line) end
  table.insert(lines, line)
  table.insert(lines, tostring(size))
  table.insert(lines, redis.call('ZRANGE', ARGV[5] .. line, 0, 0)[1] or '')
end
return {
  redis.call('LRANGE', KEYS[2], 0, ARGV[3] - 1), lines,
  redis.call('ZRANGEBYSCORE', KEYS[5], '-inf', ARGV[4], 'LIMIT', 0, 100), redis.call('EXISTS', KEYS[6]),
}
