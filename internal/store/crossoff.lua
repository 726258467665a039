-- Takes chores out of the outbox, each if this server is the primary on which it was done.
--
-- KEYS[1]  the outbox
-- ARGV     for each chore, that primary's replication id ('' if it gave none) and the chore's field
-- Returns  how many were taken out

local info = redis.pcall('INFO', 'replication')
local id = type(info) == 'string' and string.match(info, 'master_replid:(%x+)')
local removed = 0
for i = 1, #ARGV, 2 do
  if not id or ARGV[i] == '' or ARGV[i] == id then
    removed = removed + redis.call('HDEL', KEYS[1], ARGV[i + 1])
  end
end
return removed
