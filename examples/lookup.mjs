// The same lookup as lookup.py, with only a Redis client. It reads THAWREC_REDIS and THAWREC_NAMESPACE.
//
//   npm install && node lookup.mjs USER [EXCLUDED_ITEM ...]

import { createClient } from "redis";

const [user, ...excludedItems] = process.argv.slice(2);
const { THAWREC_REDIS: url = "redis://127.0.0.1:6379", THAWREC_NAMESPACE: namespace = "thawrec" } = process.env;

const redis = await createClient({ url }).connect();
const userList = await redis.get(`${namespace}:user:${user}`);
const list = userList ?? (await redis.get(`${namespace}:default`)); // null until the service has published
await redis.close();

const { items, reasons } = list ? JSON.parse(list) : { items: [], reasons: [] };
const recommendations = items
  .map((item, rank) => ({ item, reason: reasons[rank] }))
  .filter(({ item }) => !excludedItems.includes(item))
  .slice(0, 5);

console.log(userList ? `For ${user}` : "Popular now");
for (const { item, reason } of recommendations) console.log(`${item} (${reason})`);
