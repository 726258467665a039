-- Reads a record, or changes it if it is still as the caller read it.
--
-- KEYS[1]  the record
-- KEYS[2]  for a read or a new record: the record of the folded id
-- KEYS[3]  with KEYS[2]: the other stored spellings of that id
-- KEYS[4]  with KEYS[2]: the hash that would hold the id's receipt
-- ARGV[1]  with KEYS[2]: the receipt's field
-- ARGV[2…] none to read; else the expected rev ('' for no record), the new rev,
--          the dispatcher's term that must be running ('' for any), and then the commands
-- Returns  {} after a change, {receipt} for an expired record,
--          else {its key, v, doc, rev, the body's size}
local PACKED = 1 -- as in encoding.go

-- The key of a record whose id looks the same, if there is one.
local function lookAlike()
  if KEYS[2] ~= KEYS[1] and redis.call('EXISTS', KEYS[2]) == 1 then return KEYS[2] end
  for _, id in ipairs(redis.call('ZRANGE', KEYS[3], 0, -1)) do
    if redis.call('EXISTS', 'sumeq:r:' .. id) == 1 then return 'sumeq:r:' .. id end
  end
  return nil
end

local key = KEYS[1]
local rev = redis.call('HGET', key, 'rev')
local other = not rev and KEYS[2] and lookAlike()
if other then
  key = other
  rev = redis.call('HGET', key, 'rev')
end
local receipt = not rev and KEYS[4] and redis.call('HGET', KEYS[4], ARGV[1])
if receipt then return {receipt} end
rev = rev or ''
-- The client sends a script again when its reply is lost.
if rev == ARGV[3] then return {} end

if rev ~= ARGV[2] then
  local v, doc = unpack(redis.call('HMGET', key, 'v', 'doc'))
  for i = 1, doc and doc:byte() == PACKED and 1000 or 0 do
    local piece = redis.call('HGET', key, tostring(i))
    if not piece then break end
    doc = doc .. piece
  end
  return {key, v or '', doc or '', rev, tostring(redis.call('HSTRLEN', key, 'body'))}
end

if ARGV[4] ~= '' and redis.call('HGET', 'sumeq:dispatcher', 'term') ~= ARGV[4] then
  return {err = 'DEPOSED another replica is the dispatcher'}
end
if rev ~= '' then evenWhenFull() end
run(5)
return {}
