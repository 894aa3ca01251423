// A look or a swap without mien, as docs/models.md describes it. `ort` is onnxruntime-web.
// A model is {session, card}. A map is {data, width, height, depth}, row by row; an ImageData has a depth of 4.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function mapOf(side, depth, valuesAt, Kind = Float32Array) {
  const data = new Kind(side * side * depth);
  for (let y = 0; y < side; y++) for (let x = 0; x < side; x++) data.set(valuesAt(x, y), (y * side + x) * depth);
  return { data, width: side, height: side, depth };
}

function cubic(distance) {
  const t = Math.abs(distance);
  return t < 1 ? (1.25 * t - 2.25) * t * t + 1 : -0.75 * (((t - 5) * t + 8) * t - 4);
}

// Bicubic, repeating the edge. Pixel centres are at whole numbers.
function sample({ data, width, height, depth = 4 }, x, y) {
  const values = new Array(Math.min(depth, 3)).fill(0);
  for (let row = Math.floor(y) - 1; row < Math.floor(y) + 3; row++) {
    for (let column = Math.floor(x) - 1; column < Math.floor(x) + 3; column++) {
      const weight = cubic(x - column) * cubic(y - row);
      const at = (clamp(row, 0, height - 1) * width + clamp(column, 0, width - 1)) * depth;
      for (let channel = 0; channel < values.length; channel++) values[channel] += weight * data[at + channel];
    }
  }
  return values;
}

// Gaussian, with zeros beyond the edge.
function blurred(map, sigma) {
  const { width: side, depth } = map, reach = Math.ceil(3 * sigma);
  const weights = Array.from({ length: reach + 1 }, (_, step) => Math.exp(-0.5 * (step / sigma) ** 2) / (2.5066 * sigma));
  const turned = ({ data }) => mapOf(side, depth, (y, x) => {
    const values = new Array(depth).fill(0);
    for (let column = Math.max(x - reach, 0); column <= Math.min(x + reach, side - 1); column++) {
      for (let channel = 0; channel < depth; channel++) {
        values[channel] += weights[Math.abs(column - x)] * data[(y * side + column) * depth + channel];
      }
    }
    return values;
  });
  return turned(turned(map));
}

// The least-squares turn, scale and shift from the picture to the crop.
function framing({ size, anchors }, landmarks) {
  const pairs = anchors.map(([index, x, y]) => [...landmarks[index], x * size - 0.5, y * size - 0.5]);
  const [x0, y0, u0, v0] = [0, 1, 2, 3].map((at) => pairs.reduce((sum, pair) => sum + pair[at], 0) / pairs.length);
  let [a, b, spread] = [0, 0, 0];
  for (const [x, y, u, v] of pairs) {
    a += (x - x0) * u + (y - y0) * v;
    b += (x - x0) * v - (y - y0) * u;
    spread += (x - x0) ** 2 + (y - y0) ** 2;
  }
  [a, b] = [a / spread, b / spread];
  const area = a * a + b * b;
  return {
    scale: Math.sqrt(area),
    toCrop: (x, y) => [u0 + a * (x - x0) - b * (y - y0), v0 + b * (x - x0) + a * (y - y0)],
    toPicture: (u, v) => [x0 + (a * (u - u0) + b * (v - v0)) / area, y0 + (a * (v - v0) - b * (u - u0)) / area],
  };
}

// Where the crop is smaller than the face, each of its pixels is the mean of several samples.
function cropOf(picture, { scale, toPicture }, size) {
  const step = Math.max(Math.floor(1 / scale + 0.35), 1);
  const offsets = Array.from({ length: step }, (_, index) => (index + 0.5) / step - 0.5);
  return mapOf(size, 3, (u, v) => {
    const samples = offsets.flatMap((du) => offsets.map((dv) => sample(picture, ...toPicture(u + du, v + dv))));
    return [0, 1, 2].map((channel) => samples.reduce((sum, each) => sum + each[channel], 0) / samples.length);
  }, Uint8ClampedArray);
}

export async function run({ session }, crop, points) {
  const feed = { pixels: new ort.Tensor("uint8", Uint8Array.from(crop.data), [1, crop.height, crop.width, 3]) };
  if (session.inputNames.includes("points")) feed.points = new ort.Tensor("float32", points.flat(), [1, 68, 2]);
  const outputs = Object.entries(await session.run(feed));
  return Object.fromEntries(
    outputs.map(([name, { data, dims: [, height, width, depth = 1] }]) => [name, { data, width, height, depth }]),
  );
}

async function bareFace(masker, picture, landmarks, frame, size) {
  const own = framing(masker.card, landmarks), last = masker.card.size - 1;
  const { mask } = await run(masker, cropOf(picture, own, masker.card.size));
  return mapOf(size, 1, (u, v) => {
    const place = own.toCrop(...frame.toPicture(u, v));
    return place.every((each) => each > 0 && each < last) ? [clamp(sample(mask, ...place)[0], 0, 1)] : [0];
  });
}

function relit(face, crop, alpha) {
  const size = crop.width;
  const [old, drawn] = [crop, face].map((map) => blurred(mapOf(size, 3, (u, v) => (
    sample(map, u, v).map((level) => (Math.max(level, 0) + 12) * (alpha.data[v * size + u] ** 2 + 1e-6))
  )), size / 7));
  return { ...face, data: face.data.map((level, at) => (level + 12) * clamp(old.data[at] / drawn.data[at], 0.1, 10) - 12) };
}

// Returns a new ImageData. `landmarks` are 68 of [x, y], and `masker` is the model `mask`.
export async function edit(picture, landmarks, model, masker, strength = 1) {
  const { size, task } = model.card, frame = framing(model.card, landmarks), crop = cropOf(picture, frame, size);
  const maps = await run(model, crop, landmarks.map((point) => frame.toCrop(...point)));
  const bare = await bareFace(masker, picture, landmarks, frame, size);

  const alpha = { ...bare, data: bare.data.map((share, at) => share * clamp(maps.alpha.data[at], 0, 1)) };
  blurred(alpha, size / (task === "swap" ? 72 : 42)).data.forEach((soft, at) => (alpha.data[at] *= clamp(2 * soft - 0.9, 0, 1)));
  const fringe = blurred(bare, size / 21);
  const face = task === "swap" || !maps.detail ? relit(maps.face, crop, alpha) : maps.face;

  const result = new ImageData(picture.data.slice(), picture.width);
  for (let y = 0; y < picture.height; y++) {
    for (let x = 0; x < picture.width; x++) {
      let [u, v] = frame.toCrop(x, y);
      const inside = Math.min(u, v, size - 1 - u, size - 1 - v);
      if (inside <= 0) continue;
      if (maps.flow) {
        const share = strength * clamp(2 * sample(fringe, u, v)[0] - 0.1, 0, 1) * Math.min((inside * 21) / size, 1);
        const [across, down] = sample(maps.flow, u, v);
        [u, v] = [u + share * across, v + share * down];
      }
      const a = strength * sample(alpha, u, v)[0];
      const keep = Math.max(1 + a * ((maps.detail ? sample(maps.detail, u, v)[0] : 0) - 1), 0);
      const toFine = (place) => ((place + 0.5) * maps.fine.width) / size - 0.5;
      const fine = maps.fine && frame.scale < 1 ? sample(maps.fine, toFine(u), toFine(v))[0] : 0;
      const [under, drawn, own] = [sample(crop, u, v), sample(face, u, v), sample(picture, ...frame.toPicture(u, v))];
      const levels = under.map((level, channel) => (
        (level + a * (clamp(drawn[channel], 0, 255) - level)) * (1 + a * fine) + keep * (own[channel] - level)
      ));
      result.data.set(levels, (y * picture.width + x) * 4);
    }
  }
  return result;
}
