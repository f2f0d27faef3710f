// What the graphs do badly. Tests hold each kernel to its twin in cpu_kernels.py or phase.py.

#define LEVELS 256
#define GREY_CHANNEL 3
#define PHASE_CHANNEL 4
#define MEASURE_THREADS 128
#define MAX_OUTLINE_POINTS 64

// Four frames, one after another, to radians.
template <typename Sample>
__device__ void phase_of(const Sample* frames, int pixels, int channels, float red, float green,
                         float blue, float offset, float cos_turn, float sin_turn,
                         float* phase_rad) {
  const size_t pixel = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= (size_t)pixels) return;
  const size_t frame = (size_t)pixels * channels;
  float c = offset, q = 0.0f;
  for (int channel = 0; channel < channels; ++channel) {
    const Sample* sample = frames + pixel * channels + channel;
    const float weight = channel == 0 ? red : channel == 1 ? green : blue;
    c += weight * ((float)sample[0] - (float)sample[2 * frame]);
    q += weight * ((float)sample[3 * frame] - (float)sample[frame]);
  }
  phase_rad[pixel] = atan2f(q * cos_turn - c * sin_turn, c * cos_turn + q * sin_turn);
}

extern "C" __global__ void phase_uint8(const unsigned char* frames, int pixels, int channels,
                                       float red, float green, float blue, float offset,
                                       float cos_turn, float sin_turn, float* phase_rad) {
  phase_of(frames, pixels, channels, red, green, blue, offset, cos_turn, sin_turn, phase_rad);
}

extern "C" __global__ void phase_uint16(const unsigned short* frames, int pixels, int channels,
                                        float red, float green, float blue, float offset,
                                        float cos_turn, float sin_turn, float* phase_rad) {
  phase_of(frames, pixels, channels, red, green, blue, offset, cos_turn, sin_turn, phase_rad);
}

// Averages the view over a grid at each corner: a finder tile, or a batch of crops.
extern "C" __global__ void resample(const unsigned char* view, int view_width, int view_height,
                                    const float* corners, float step, int count, int width,
                                    int height, unsigned char* out) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count * width * height) return;
  const float* corner = corners + 2 * (index / (width * height));
  const float x = corner[0] + (index % width + 0.5f) * step;
  const float y = corner[1] + (index / width % height + 0.5f) * step;
  float sum[3] = {0.0f, 0.0f, 0.0f};
  if (x >= 0.0f && x < view_width && y >= 0.0f && y < view_height) {
    const float half = fmaxf(step, 1.0f) / 2;
    const float left = fmaxf(x - half, 0.0f), right = fminf(x + half, (float)view_width);
    const float top = fmaxf(y - half, 0.0f), bottom = fminf(y + half, (float)view_height);
    for (int row = (int)top; row < bottom; ++row) {
      const float tall = (fminf(row + 1.0f, bottom) - fmaxf((float)row, top)) / (bottom - top);
      for (int column = (int)left; column < right; ++column) {
        const float wide = fminf(column + 1.0f, right) - fmaxf((float)column, left);
        const float share = tall * wide / (right - left);
        const unsigned char* rgb = view + 3 * ((size_t)row * view_width + column);
        for (int k = 0; k < 3; ++k) sum[k] += share * rgb[k];
      }
    }
  }
  for (int k = 0; k < 3; ++k) out[3 * (size_t)index + k] = (unsigned char)(sum[k] + 0.5f);
}

__device__ bool is_inside(const float* outline, int points, int column, int row) {
  const float x = column + 0.5f, y = row + 0.5f;
  bool inside = false;
  for (int end = 0, start = points - 1; end < points; start = end++) {
    const float x0 = outline[2 * start], y0 = outline[2 * start + 1];
    const float x1 = outline[2 * end], y1 = outline[2 * end + 1];
    if ((y0 <= y) != (y1 <= y) && x0 + (y - y0) * (x1 - x0) / (y1 - y0) <= x) inside = !inside;
  }
  return inside;
}

__device__ int level_at(const unsigned char* view, const float* phase_rad, int channel,
                        size_t pixel) {
  if (channel == PHASE_CHANNEL)
    return min(max((int)(phase_rad[pixel] * (128 / 3.14159265f) + 128), 0), LEVELS - 1);
  const unsigned char* rgb = view + 3 * pixel;
  if (channel != GREY_CHANNEL) return rgb[channel];
  // OpenCV's fixed-point grey.
  return (9798 * rgb[0] + 19235 * rgb[1] + 3735 * rgb[2] + 16384) >> 15;
}

__device__ float block_sum(float value, float* partial) {
  __syncthreads();
  partial[threadIdx.x] = value;
  for (unsigned stride = MEASURE_THREADS / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  __syncthreads();
  return partial[0];
}

// The entropy of a channel, and four means, inside each outline. A block takes one cell at a
// time, and has a table of LEVELS by LEVELS zeros in `tables`, which it leaves as it found it.
extern "C" __global__ void measure(const unsigned char* view, int view_width, int view_height,
                                   const float* phase_rad, const float* outlines, int cells,
                                   int points, int channel, int* tables, float* results) {
  __shared__ float outline[2 * MAX_OUTLINE_POINTS];
  __shared__ float partial[MEASURE_THREADS];
  int* table = tables + (size_t)blockIdx.x * LEVELS * LEVELS;
  for (int cell = blockIdx.x; cell < cells; cell += gridDim.x) {
    for (int k = threadIdx.x; k < 2 * points; k += MEASURE_THREADS)
      outline[k] = outlines[(size_t)cell * 2 * points + k];
    __syncthreads();
    int left = view_width, top = view_height, right = 0, bottom = 0;
    for (int k = 0; k < points; ++k) {
      left = min(left, (int)outline[2 * k]), right = max(right, (int)outline[2 * k] + 1);
      top = min(top, (int)outline[2 * k + 1]), bottom = max(bottom, (int)outline[2 * k + 1] + 1);
    }
    left = max(left, 0), top = max(top, 0);
    right = min(right, view_width), bottom = min(bottom, view_height);
    const int width = max(right - left, 0), height = max(bottom - top, 0);

    float pixels = 0.0f, pairs = 0.0f, sums[4] = {0.0f, 0.0f, 0.0f, 0.0f};
    for (int k = threadIdx.x; k < width * height; k += MEASURE_THREADS) {
      const int column = left + k % width, row = top + k / width;
      if (!is_inside(outline, points, column, row)) continue;
      pixels += 1.0f;
      const size_t pixel = (size_t)row * view_width + column;
      for (int colour = 0; colour < 3; ++colour) sums[colour] += view[3 * pixel + colour];
      if (phase_rad) sums[3] += phase_rad[pixel];
      const int level = level_at(view, phase_rad, channel, pixel);
      // The three neighbours above and the one to the left; the other four are their mirrors.
      for (int neighbour = 0; neighbour < 4; ++neighbour) {
        const int x = column - 1 + neighbour % 3, y = row - 1 + neighbour / 3;
        if (x < left || x >= right || y < top || !is_inside(outline, points, x, y)) continue;
        const int other = level_at(view, phase_rad, channel, (size_t)y * view_width + x);
        atomicAdd(table + level * LEVELS + other, 1);
        atomicAdd(table + other * LEVELS + level, 1);
        pairs += 2.0f;
      }
    }
    pixels = block_sum(pixels, partial);
    for (int k = 0; k < 4; ++k) sums[k] = block_sum(sums[k], partial);
    pairs = block_sum(pairs, partial);

    float entropy = 0.0f;
    for (int k = threadIdx.x; k < LEVELS * LEVELS; k += MEASURE_THREADS) {
      if (const int count = table[k]) {
        entropy -= count / pairs * logf(count / pairs);
        table[k] = 0;
      }
    }
    entropy = block_sum(entropy, partial);
    if (threadIdx.x == 0) {
      results[5 * cell] = entropy;
      for (int k = 0; k < 4; ++k) results[5 * cell + 1 + k] = pairs > 0.0f ? sums[k] / pixels : 0.0f;
    }
  }
}
