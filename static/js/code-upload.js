// Sends the chunks that a team lacks. What has arrived stays on the portal, so sending the same files again resumes.

import { cut } from "./code-chunks.js";
import { fetchInTurn } from "./turns.js";

const [BATCH_BYTES, BATCH_CHUNKS, TRIES] = [4 * 2 ** 20, 64, 5];
const sizeOf = (chunks) => chunks.reduce((sum, chunk) => sum + chunk.size, 0);

export class UploadFailed extends Error {}

async function post(url, type, body) {
  const headers = { "Content-Type": type, "X-CSRFToken": document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1] };
  for (let tries = 1; tries <= TRIES; tries++) {
    const response = await fetchInTurn(url, { method: "POST", headers, body }).catch(() => null);
    if (response?.ok) return response.json();
    if (response?.status === 401) throw new UploadFailed("You are signed out. Sign in from another tab, then add them again.");
    if (response && ![502, 503, 504].includes(response.status)) {
      const { errors } = await response.json().catch(() => ({}));
      throw new UploadFailed(errors?.map((error) => error.message).join(" ") ?? `The portal answered ${response.status}.`);
    }
    await new Promise((resolve) => setTimeout(resolve, 500 * tries));
  }
  throw new UploadFailed("Slipway does not answer. Add the files again, and the upload goes on where it stopped.");
}

async function digestOf(chunk) {
  const digest = await crypto.subtle.digest("SHA-256", await (await chunk.read()).arrayBuffer());
  return [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function compressed(chunk) {
  return new Response((await chunk.read()).stream().pipeThrough(new CompressionStream("gzip"))).arrayBuffer();
}

async function send(url, chunks, report) {
  const [waiting, total] = [[...chunks], sizeOf(chunks)];
  while (waiting.length) {
    report("Sending", 1 - sizeOf(waiting) / total);
    const batch = [];
    while (waiting.length && batch.length < BATCH_CHUNKS && sizeOf(batch) < BATCH_BYTES) batch.push(waiting.shift());
    const answer = await post(url, "application/octet-stream", new Blob(await Promise.all(batch.map(compressed))));
    batch.forEach((chunk, number) => (chunk.digest = answer.chunks[number]));
  }
}

// Returns the code's id. `report` is given the stage and the share of it that is done.
export async function upload(team, files, report) {
  const [url, chunks] = [`/api/v1/teams/${team}/code/`, [...cut(files)]];
  const commit = () => post(url, "application/json", JSON.stringify({ chunks: chunks.map((chunk) => chunk.digest) }));
  let missing = chunks;
  if (crypto.subtle) { // on plain HTTP a browser computes no digests, so all is sent
    for (const [number, chunk] of chunks.entries()) {
      report("Reading", number / chunks.length);
      chunk.digest = await digestOf(chunk);
    }
    missing = (await commit()).missing.map((position) => chunks[position]);
  }
  await send(`${url}chunks/`, missing, report);
  const { id } = await commit();
  if (!id) throw new UploadFailed("The files changed while they were sent. Add them again.");
  return id;
}
