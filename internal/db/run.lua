-- Runs the commands in ARGV from index i on, each after its length. Beside Redis's own:
--   UNLESS key …               runs what follows if the key does not exist
--   UNLESSFIELD hash field …   runs what follows if the field does not exist
--   IFFIELD hash field value … runs what follows if the field has that value
--   TELL list event            appends the event, and wakes the dispatcher if it is the first
--   EXPECT hash field value    ends the script with an error if the field has another value ('' for none)
local function command(first, last)
  local op, a, b = ARGV[first], ARGV[first + 1], ARGV[first + 2]
  if op == 'UNLESS' then
    if redis.call('EXISTS', a) == 0 then command(first + 2, last) end
  elseif op == 'UNLESSFIELD' then
    if not redis.call('HGET', a, b) then command(first + 3, last) end
  elseif op == 'IFFIELD' then
    if redis.call('HGET', a, b) == ARGV[first + 3] then command(first + 4, last) end
  elseif op == 'EXPECT' then
    if (redis.call('HGET', a, b) or '') ~= ARGV[last] then error('UNEXPECTED value') end
  elseif op == 'TELL' then
    if redis.call('RPUSH', a, b) == 1 then redis.call('PUBLISH', 'sumeq:wake-dispatcher', '') end
  else
    redis.call(unpack(ARGV, first, last))
  end
end

local function run(i)
  while i <= #ARGV do
    local last = i + tonumber(ARGV[i])
    command(i + 1, last)
    i = last + 1
  end
end

-- A full Redis refuses a script whose first write could add memory. One that
-- starts with a delete may go on, so the backlog can still drain.
local function evenWhenFull() redis.call('DEL', 'sumeq:none') end

