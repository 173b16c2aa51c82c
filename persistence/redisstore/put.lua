-- Stores a record if the condition holds and returns 1, or returns the stored hash.
--
-- ARGV[1]    milliseconds to live, or "" for ever
-- ARGV[2]    the caller's time in seconds for a claim, or "" for a replacement
-- ARGV[3..6] the revision, status, lease end and expiry that a replacement needs
-- ARGV[7..]  the record's fields and values
local key = KEYS[1]
local stored = redis.call('HMGET', key, 'version', 'revision', 'status', 'lease', 'expiration')

local holds
if ARGV[2] == '' then
  holds = stored[2] == ARGV[3] and stored[3] == ARGV[4] and stored[4] == ARGV[5] and stored[5] == ARGV[6]
elseif stored[1] == '1' or stored[1] == '2' then
  local expiry = string.match(stored[5] or '', '^%d+$')
  holds = expiry and tonumber(expiry) <= tonumber(ARGV[2])
else
  holds = redis.call('EXISTS', key) == 0
end
if not holds then
  return redis.call('HGETALL', key)
end

-- Every field is set, so no DEL comes first: a script that fails is not rolled
-- back, and one that has written is no longer stopped by maxmemory.
redis.call('HSET', key, unpack(ARGV, 7))
if ARGV[1] == '' then
  redis.call('PERSIST', key)
else
  redis.call('PEXPIRE', key, ARGV[1])
end
return 1
