-- Redis's clock, and the moves of a task between asynq's structures.

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Task id -> when the claim of the replica that runs it lapses.
local CLAIMS = 'sumeq:claims'
local CLAIM_MS = 4000
-- asynq deletes what passes this size, and fails when it has thousands to delete.
local ARCHIVE_SIZE = 9998

local function qkey(q, part) return 'asynq:{' .. q .. '}:' .. part end
local function taskKey(q, id) return qkey(q, 't:' .. id) end
-- Task id -> due time in milliseconds. asynq keeps only whole seconds, and
-- sends a due task to the back of the line.
local function dueKey(q) return 'sumeq:due:' .. q end

-- A full Redis refuses a script whose first write could add memory. One that
-- starts with a delete may go on, so the backlog can still drain.
local function evenWhenFull() redis.call('DEL', 'sumeq:none') end

local function wake() redis.call('PUBLISH', 'sumeq:wake', '') end

-- Takes a task out of the list or set that its state names.
local function unlist(q, id, state)
  if state == 'pending' or state == 'active' then
    redis.call('LREM', qkey(q, state), 1, id)
    redis.call('ZREM', qkey(q, 'lease'), id)
  else
    redis.call('ZREM', qkey(q, state), id)
  end
end

-- Puts an unlisted task among the scheduled until the time `at`.
local function schedule(q, id, at)
  redis.call('HSET', taskKey(q, id), 'state', 'scheduled')
  redis.call('ZADD', qkey(q, 'scheduled'), math.ceil(at / 1000), id)
end

-- Puts an unlisted task at the front of the line.
local function requeue(q, id)
  redis.call('HSET', taskKey(q, id), 'state', 'pending')
  redis.call('RPUSH', qkey(q, 'pending'), id)
end

-- Creates a task. `place` is 'pending', 'scheduled' or 'archived'.
local function addTask(q, id, msg, record, place, at)
  local key = taskKey(q, id)
  if place == 'pending' then
    redis.call('HSET', key, 'msg', msg, 'record', record, 'state', place, 'pending_since', now .. '000000')
    if redis.call('LPUSH', qkey(q, place), id) == 1 then
      redis.call('SADD', 'asynq:queues', q)
      wake()
    end
  elseif place == 'scheduled' then
    redis.call('HSET', key, 'msg', msg, 'record', record)
    schedule(q, id, tonumber(at))
  elseif redis.call('ZCARD', qkey(q, place)) < ARCHIVE_SIZE then
    redis.call('HSET', key, 'msg', msg, 'record', record, 'state', place)
    redis.call('ZADD', qkey(q, place), math.floor(now / 1000), id)
  end
end

-- Deletes a task. Finding one deep in a long line would block Redis, so unless
-- `must` is set such a task stays, to be dropped when it reaches the front.
local function dropTask(q, id, must)
  local state = redis.call('HGET', taskKey(q, id), 'state')
  if not state then return end
  local line = qkey(q, 'pending')
  if state ~= 'pending' then
    unlist(q, id, state)
  elseif redis.call('LPOS', line, id, 'RANK', -1, 'MAXLEN', 2000) then
    redis.call('LREM', line, -1, id)
  elseif must or redis.call('LPOS', line, id, 'MAXLEN', 2000) then
    unlist(q, id, state)
  else
    return
  end
  redis.call('DEL', taskKey(q, id))
end
