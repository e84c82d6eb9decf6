const LONGEST_WAIT_MS = 300_000;

// As `fetch`, but it waits and asks again for as long as the portal answers 429.
export async function fetchInTurn(url, options) {
  for (const began = Date.now(); ; ) {
    const response = await fetch(url, options);
    if (response.status !== 429 || Date.now() - began > LONGEST_WAIT_MS) return response;
    await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(response.headers.get("Retry-After")) || 2)));
  }
}
