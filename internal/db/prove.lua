-- Runs each command on scratch keys, and leaves none of them behind.
--
-- KEYS     the scratch keys
-- ARGV     commands, each after its length. The first must be a DEL, so that a
--          full Redis lets the rest run (see evenWhenFull).
-- Returns  0, or the first error followed by the command that caused it

local i = 1
while i <= #ARGV do
  local first, last = i + 1, i + tonumber(ARGV[i])
  local reply = redis.pcall(unpack(ARGV, first, last))
  if type(reply) == 'table' and reply.err then
    redis.pcall('DEL', unpack(KEYS))
    -- The error's own prefix stays in front: on READONLY the client drops its connection and finds the new primary.
    return {err = reply.err .. ' (in ' .. table.concat(ARGV, ' ', first, math.min(first + 1, last)) .. ')'}
  end
  i = last + 1
end
return 0
