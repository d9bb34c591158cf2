// Pictures as tensors, for Tensor.fromImage.

/** Pixels, anything that a canvas can draw, a file, or a URL. Node has only the first. */
export type ImageSource = ImageData | ImageBitmapSource | string;

export interface ImageOptions {
  resizedWidth?: number;
  resizedHeight?: number;
  /** The default is RGB. */
  tensorFormat?: "RGB" | "RGBA" | "BGR" | "RBG";
  /** The default is NCHW. */
  tensorLayout?: "NCHW" | "NHWC";
  /** The default is float32. */
  dataType?: "float32" | "uint8";
  /** A float is (level + bias) / mean, by default 0 and 255. A list is in the order RGBA. */
  norm?: { bias?: number | readonly number[]; mean?: number | readonly number[] };
}

async function openPicture(source: ImageSource): Promise<ImageBitmap> {
  if (typeof source !== "string") return createImageBitmap(source);
  const response = await fetch(source);
  if (!response.ok) throw new Error(`cannot fetch '${source}': status ${response.status}`);
  return createImageBitmap(await response.blob());
}

async function readPixels(source: ImageSource, width?: number, height?: number) {
  const isPixels = typeof source === "object" && "data" in source;
  if (isPixels && (width ?? source.width) === source.width)
    if ((height ?? source.height) === source.height) return source;
  const picture = await openPicture(source);
  const canvas = new OffscreenCanvas(width ?? picture.width, height ?? picture.height);
  const context = canvas.getContext("2d")!;
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  picture.close();
  return context.getImageData(0, 0, canvas.width, canvas.height);
}

function forChannel(given: number | readonly number[] | undefined, channel: number) {
  return typeof given === "object" ? given[channel] : given;
}

export async function readImage(source: ImageSource, options: ImageOptions) {
  const { tensorFormat = "RGB", tensorLayout = "NCHW", dataType = "float32", norm } = options;
  const channels = [...tensorFormat].map((letter) => "RGBA".indexOf(letter));
  if (channels.includes(-1)) throw new TypeError(`tensorFormat is '${tensorFormat}', expected RGB`);
  if (norm && dataType === "uint8") throw new TypeError("norm needs the dataType float32");

  const pixels = await readPixels(source, options.resizedWidth, options.resizedHeight);
  const { width, height, data: levels } = pixels;
  const area = width * height;
  const data = new (dataType === "uint8" ? Uint8Array : Float32Array)(area * channels.length);
  const isPlanar = tensorLayout === "NCHW";
  const [channelStride, pixelStride] = isPlanar ? [area, 1] : [1, channels.length];
  channels.forEach((channel, place) => {
    const bias = forChannel(norm?.bias, channel) ?? 0;
    const mean = forChannel(norm?.mean, channel) ?? (dataType === "uint8" ? 1 : 255);
    for (let i = 0; i < area; i++)
      data[place * channelStride + i * pixelStride] = (levels[4 * i + channel] + bias) / mean;
  });
  const dims = isPlanar ? [1, channels.length, height, width] : [1, height, width, channels.length];
  return { data, dims };
}
