import createClient from "openapi-fetch";
import type { paths } from "./sumeq.js";

const sumeq = createClient<paths>({
  baseUrl: process.env.SUMEQ_URL,
  headers: { Authorization: `Bearer ${process.env.SUMEQ_TOKEN}` },
});

function answer<T>(reply: { data?: T; error?: { detail: string } }): T {
  if (reply.data === undefined) throw new Error(reply.error?.detail);
  return reply.data;
}

// A cap of nothing keeps the request waiting until its input has been replaced.
const batch = { path: { name: "web" } };
const path = { id: "hero" };
answer(await sumeq.PUT("/v1/batches/{name}/cap", { params: batch, body: { usd_cents: 0 } }));
answer(await sumeq.POST("/v1/requests", { body: { ...path, kind: "image", batch: "web", input: { model: "m", prompt: "a kite" } } }));
answer(await sumeq.PUT("/v1/requests/{id}", { params: { path }, body: { input: { model: "m", prompt: "a red kite" } } }));
answer(await sumeq.PUT("/v1/batches/{name}/cap", { params: batch, body: { usd_cents: null } }));

const record = answer(await sumeq.GET("/v1/requests/{id}", { params: { path, query: { wait: "60s" } } }));
const url: string = record.artifacts[0].url;
console.log(record.error?.message ?? record.state, url);
