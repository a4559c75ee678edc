"""Lua scripts that check a key and change it atomically.

Fencing. A stored list starts with its writer's fencing token, in the JSON field `clock`. A deleted key cannot store a
token, so one fence key per slot stores the token of the latest deletion and applies to every absent key. It contains no
user id.

Foreign keys. Another application may use the same prefix. A key is changed only if it is absent or its value has the
form that thawrec writes.

Memory limit. At `maxmemory`, Redis rejects SET but accepts DEL, and it lets a script finish once it has run one write
command. The scripts use that to replace existing lists and to write the few control keys, never to add a list.
"""

from enum import IntEnum

TOKEN_PREFIX = b'{"clock":%d,'


class KeyOutcome(IntEnum):
    """What a batch script reports about a key. The values are also literals in the scripts."""

    RETRY = 1  # it was last changed with a higher fencing token, or its slot is being migrated
    FOREIGN = 2  # it has a value that thawrec did not write
    OUT_OF_MEMORY = 3  # it is absent, and Redis is at `maxmemory`
    MISSING = 4
    DELETED = 5


# Returns the value up to the index `last`, false if the key is absent, or '' if it is not a string.
_READ = """
local function read(key, last)
  local value = redis.pcall('GETRANGE', key, '0', last)
  if value == '' then return redis.call('EXISTS', key) == 1 and '' end
  if type(value) == 'string' then return value end
  if string.find(value.err, 'WRONGTYPE') then return '' end
  error(value)
end
"""

# At `maxmemory`, `set` writes only if `is_required`. It returns whether it wrote.
_SET = """
local is_full = false
local function set(key, value, is_required)
  if not is_full then
    local reply = redis.pcall('SET', key, value)
    if not reply.err then return true end
    if not string.find(reply.err, 'maxmemory') then error(reply) end
    is_full = true
  end
  if is_required then redis.call('DEL', key) redis.call('SET', key, value) end
  return is_required
end
"""

# Batch scripts; `RedisConnection.run_script` describes their KEYS, ARGV and result.

_BATCH = (
    _READ
    + """
local outcomes = {}
local function report(i, outcome) outcomes[#outcomes + 1] = {i, outcome} end
local function get_token(key, value)
  return tonumber(string.match(value, '^{"clock":(%d+),"items":')
    or string.sub(key, -6) == ':clock' and string.match(value, '^{"clock":(%d+)}$') or '')
end
"""
)

_FENCED_BATCH = (
    _BATCH
    + _SET
    + """
local token, fence = tonumber(ARGV[#ARGV]), read(KEYS[#KEYS], '20')
local deletion_token = tonumber(fence or 0)
"""
)

WRITE_LISTS = (
    _FENCED_BATCH
    + """
for i = 1, #KEYS - 1 do
  local value, stored_token = read(KEYS[i], '40'), deletion_token or 0
  if value then stored_token = get_token(KEYS[i], value) end
  if not stored_token then report(i, 2)
  elseif stored_token > token then report(i, 1)
  elseif not set(KEYS[i], ARGV[i], value) then report(i, 3) end
end
return outcomes
"""
)

DELETE_LISTS = (
    _FENCED_BATCH
    + """
local has_deletions = false
for i = 1, #KEYS - 1 do
  local value, stored_token = read(KEYS[i], '40'), 0
  if value then stored_token = get_token(KEYS[i], value) end
  if stored_token and stored_token > token then report(i, 1)
  elseif stored_token then has_deletions = true redis.call('DEL', KEYS[i]) end
end
if has_deletions and deletion_token and token > deletion_token then set(KEYS[#KEYS], ARGV[#ARGV], true) end
return outcomes
"""
)

CHECK_LISTS = (
    _BATCH
    + """
for i = 1, #KEYS - 1 do
  local value = read(KEYS[i], '40')
  if not value then report(i, 4) elseif not get_token(KEYS[i], value) then report(i, 2) end
end
return outcomes
"""
)

RESET_TOKENS = (
    _BATCH
    + _SET
    + """
for i = 1, #KEYS - 1 do
  local value = read(KEYS[i], '-1')
  if value and get_token(KEYS[i], value) then
    set(KEYS[i], (string.gsub(value, '^{"clock":%d+', '{"clock":0')), true)
  end
end
return outcomes
"""
)

PURGE_LISTS = (
    _BATCH
    + """
for i = 1, #KEYS - 1 do
  if get_token(KEYS[i], read(KEYS[i], '40') or '') then redis.call('DEL', KEYS[i]) report(i, 5) end
end
return outcomes
"""
)

# Single-key scripts. ARGV[1] is a Lua pattern that matches the values that thawrec writes to the key.

_SINGLE_KEY = (
    _READ
    + _SET
    + """
local key = KEYS[1]
local value = read(key, '-1')
if value and not string.find(value, ARGV[1]) then return false end
"""
)

WRITE_VALUE = (
    _SINGLE_KEY
    + """
set(key, ARGV[2], true)
if ARGV[3] then redis.call('PEXPIRE', key, ARGV[3]) end
return 1
"""
)
"""ARGV[2] is the value, and the optional ARGV[3] its TTL in milliseconds. Returns nil for a foreign key."""

COMPARE_AND_SET = (
    _SINGLE_KEY
    + """
if value and value ~= ARGV[3] then return value end
set(key, ARGV[2], true)
return ARGV[2]
"""
)
"""Writes ARGV[2] if the key is absent or equals ARGV[3]. Returns the resulting value, or nil for a foreign key."""

GET_OR_SET_SENTINEL = (
    _SINGLE_KEY
    + """
set(key, value or ARGV[2], not value)
return {value or ARGV[2], is_full and 1 or 0}
"""
)
"""Writes ARGV[2] if the key is absent. Returns the value and whether Redis is full, or nil for a foreign key."""

DELETE_VALUE = _SINGLE_KEY + "return redis.call('DEL', key)"
"""Returns the number of deleted keys, or nil for a foreign key."""

ADD_TO_SET = """
if redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 1 then return 0 end
redis.call('SREM', KEYS[1], ARGV[1])
return redis.call('SADD', KEYS[1], ARGV[1])
"""
"""SADD that also succeeds at `maxmemory`, because of the preceding SREM."""
