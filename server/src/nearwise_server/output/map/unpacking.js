// Reads what packing.py wrote.

async function unpack(base64) {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length).map((_, at) => binary.charCodeAt(at));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const decoder = new TextDecoder();
  const outlineEnd = bytes.indexOf(10);
  let next = outlineEnd + 1;
  const take = (count) => bytes.subarray(next, (next += count));

  function readArray(kind, count) {
    if (kind === "bytes") return take(count);
    const [first, second, third, fourth] = [take(count), take(count), take(count), take(count)];
    const words = new Int32Array(count);
    for (let at = 0; at < count; at++) words[at] = first[at] | (second[at] << 8) | (third[at] << 16) | (fourth[at] << 24);
    if (kind === "floats") return new Float32Array(words.buffer);
    for (let at = 0, sum = 0; at < count; at++) words[at] = sum = (sum + ((words[at] >>> 1) ^ -(words[at] & 1))) | 0;
    return words;
  }

  // A function from a row to its text, which is decoded only if someone looks at it.
  function readTexts(content, sizes, codes) {
    const starts = startsOf(sizes);
    return (row) => decoder.decode(content.subarray(starts[codes[row]], starts[codes[row] + 1]));
  }

  return JSON.parse(decoder.decode(bytes.subarray(0, outlineEnd)), (_, value) => {
    if (value?.$array) return readArray(...value.$array);
    return value?.$texts ? readTexts(...value.$texts) : value;
  });
}

// Where each of several runs starts, and then where the last ends.
function startsOf(sizes) {
  const starts = new Int32Array(sizes.length + 1);
  sizes.forEach((size, at) => (starts[at + 1] = starts[at] + size));
  return starts;
}

const byId = (id) => document.getElementById(id);
const data = await unpack(byId("data").textContent);
