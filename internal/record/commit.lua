-- Reads a record, or changes it if it is still as the caller read it.
--
-- KEYS[1]  the record
-- ARGV     none to read; else the expected rev ('' for no record), the expected
--          busy mark, the new rev, and then commands, each after its length
-- Returns  {} after a change, else {now, v, doc, rev, busy, task state}

local rev, busy = unpack(redis.call('HMGET', KEYS[1], 'rev', 'busy'))
rev, busy = rev or '', busy or ''
-- The client sends a script again when its reply is lost.
if rev == ARGV[3] then return {} end

if rev ~= ARGV[1] or busy ~= ARGV[2] then
  local v, doc, task = unpack(redis.call('HMGET', KEYS[1], 'v', 'doc', 'task'))
  local state = task and redis.call('HGET', task, 'state')
  return {tostring(now), v or '', doc or '', rev, busy, state or ''}
end

if rev ~= '' then evenWhenFull() end
local i = 4
while i <= #ARGV do
  local first, last = i + 1, i + tonumber(ARGV[i])
  local op, a, b = ARGV[first], ARGV[first + 1], ARGV[first + 2]
  if op == 'TASK' then
    addTask(unpack(ARGV, first + 1, last))
  elseif op == 'DROP' then
    dropTask(a, b, ARGV[last] == 'true')
  elseif op == 'SHOW' then -- a task's result, if the task is still there
    if redis.call('EXISTS', taskKey(a, b)) == 1 then redis.call('HSET', taskKey(a, b), 'result', ARGV[last]) end
  elseif op == 'DELWITH' then -- delete a once b is gone
    if redis.call('EXISTS', b) == 0 then redis.call('DEL', a) end
  else
    redis.call(unpack(ARGV, first, last))
  end
  i = last + 1
end
return {}
