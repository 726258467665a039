-- Runs the commands in ARGV from index i on, each after its length. Beside Redis's own:
--   DELWITH a b        deletes a if b does not exist
--   TELL list event    appends the event, and wakes the dispatcher if it is the first
local function run(i)
  while i <= #ARGV do
    local first, last = i + 1, i + tonumber(ARGV[i])
    local op, a, b = ARGV[first], ARGV[first + 1], ARGV[first + 2]
    if op == 'DELWITH' then
      if redis.call('EXISTS', b) == 0 then redis.call('DEL', a) end
    elseif op == 'TELL' then
      if redis.call('RPUSH', a, b) == 1 then redis.call('PUBLISH', 'sumeq:wake-dispatcher', '') end
    else
      redis.call(unpack(ARGV, first, last))
    end
    i = last + 1
  end
end

-- A full Redis refuses a script whose first write could add memory. One that
-- starts with a delete may go on, so the backlog can still drain.
local function evenWhenFull() redis.call('DEL', 'sumeq:none') end

