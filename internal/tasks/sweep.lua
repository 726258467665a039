-- Elects the replica that does the fleet's chores, and for that one finds the
-- work that was taken and that nobody has a claim on.
--
-- ARGV     the replica's name, then the queues
-- Returns  nothing to any other replica; else (task id, record id) pairs

evenWhenFull()
local LEADER, SWEPT = 'sumeq:leader', 'sumeq:swept'
-- When no replica has been here for a while, Redis was away and every claim has
-- lapsed. Those who are alive get time to renew theirs.
local swept, calm = unpack(redis.call('HMGET', SWEPT, 'at', 'calm'))
calm = (swept and now - swept > 2500) and now + 2500 or tonumber(calm) or 0
redis.call('HSET', SWEPT, 'at', now, 'calm', calm)

if (redis.call('GET', LEADER) or ARGV[1]) ~= ARGV[1] then return false end
redis.call('SET', LEADER, ARGV[1], 'PX', 3000)
if calm > now then return {} end
redis.call('ZREMRANGEBYSCORE', CLAIMS, '-inf', now)

local orphans = {}
-- asynq may have moved a dead worker's task on, while its send still holds a slot.
for _, record in ipairs(redis.call('SRANDMEMBER', 'sumeq:slots', 500)) do
  local key, busy = unpack(redis.call('HMGET', 'sumeq:r:' .. record, 'task', 'busy'))
  local id = busy and key:match(':t:(.*)$')
  if id and not redis.call('ZSCORE', CLAIMS, id) and redis.call('HGET', key, 'state') ~= 'active' then
    table.insert(orphans, id)
    table.insert(orphans, record)
  end
end

for i = 2, #ARGV do
  local q = ARGV[i]
  -- A queue that was deleted while empty would stay out of the dashboard.
  redis.call('SADD', 'asynq:queues', q)

  -- asynq deletes archived tasks after 90 days, and fails when thousands are due at once.
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', qkey(q, 'archived'), '-inf', now / 1000 - 89 * 86400, 'LIMIT', 0, 500)) do
    redis.call('ZREM', qkey(q, 'archived'), id)
    redis.call('DEL', taskKey(q, id))
  end

  for _, id in ipairs(redis.call('LRANGE', qkey(q, 'active'), 0, -1)) do
    if not redis.call('ZSCORE', CLAIMS, id) then
      local key = taskKey(q, id)
      local msg, record = unpack(redis.call('HMGET', key, 'msg', 'record'))
      if record and redis.call('HGET', 'sumeq:r:' .. record, 'task') == key then
        table.insert(orphans, id)
        table.insert(orphans, record)
      else
        unlist(q, id, 'active')
        -- A callback or an alert runs again. One that keeps getting lost cannot be decoded.
        if not msg or (record or '') ~= '' or redis.call('HINCRBY', key, 'lost', 1) > 20 then
          redis.call('DEL', key)
        else
          requeue(q, id)
        end
      end
    end
  end
end
return orphans
