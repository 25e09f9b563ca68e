#include "chain/rows.h"

#include "base/memory.h"
#include "base/simd.h"

/* 3 x 4 or 6 x 2 sums and their operands fill the 16 registers of AVX2. AVX-512 has twice as many.
 */
enum {
    WIDE = UB_WIDTH == 16,
    TILE_ROWS = WIDE ? 6 : 3,
    TILE_COLUMNS = 4,
    LONE_COLUMNS = 8, /* for one row: as many sums as the multipliers have under way */
    STRIP = 6,
    STRIP_VECTORS = WIDE ? 4 : 2
};

/* Floats of a row that are summed in single precision before the sum goes to a double. */
enum { RUN = 4096 };

typedef float quad __attribute__((vector_size(16)));

UB_INLINE quad fold(ub_vector value) {
    union {
        ub_vector whole;
        quad quads[UB_WIDTH / 4];
    } parts = {value};
    quad sum = parts.quads[0];
    for (size_t i = 1; i < UB_WIDTH / 4; i++) {
        sum += parts.quads[i];
    }
    return sum;
}

UB_INLINE double add_across(ub_vector value) {
    const quad sum = fold(value);
    return (double)(sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* Within each four elements: a0 + a2, b0 + b2, a1 + a3, b1 + b3. */
UB_INLINE ub_vector add_halves(ub_vector a, ub_vector b) {
    return UB_ZIP_LOW(a, b) + UB_ZIP_HIGH(a, b);
}

/* The totals of four vectors, for the cost of about one. */
UB_INLINE quad total_each(const ub_vector *values) {
    return fold(add_halves(add_halves(values[0], values[2]), add_halves(values[1], values[3])));
}

/* Adds the first `count` of them, or all four. */
UB_INLINE void add_four(size_t count, const ub_vector *values, double *sums) {
    typedef double doubles __attribute__((vector_size(32), aligned(8)));
    const quad totals = total_each(values);
    if (count >= 4) {
        *(doubles *)sums += __builtin_convertvector(totals, doubles);
    }
    for (size_t j = 0; count < 4 && j < count; j++) {
        sums[j] += totals[j];
    }
}

/* With `paired`, each element holds two values in bfloat16. The instructions are spelt out, since
 * an intrinsic would let the compiler assume them everywhere. */
UB_INLINE ub_vector add_product(bool paired, ub_vector sum, ub_vector a, ub_vector b) {
#ifdef __AVX512F__
    if (paired) {
        __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
#endif
    (void)paired;
    return sum + a * b;
}

UB_INLINE void cross_tile(bool paired, size_t rows, size_t columns, const float *a,
                          ptrdiff_t a_stride, const float *b, ptrdiff_t b_stride, size_t width,
                          double *sums, size_t sums_stride) {
    ub_vector tile[TILE_ROWS][LONE_COLUMNS] = {0};
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        ub_vector left[TILE_ROWS];
        for (size_t i = 0; i < rows; i++) {
            left[i] = ub_load(a + (ptrdiff_t)i * a_stride + t);
        }
        for (size_t j = 0; j < columns; j++) {
            const ub_vector right = ub_load(b + (ptrdiff_t)j * b_stride + t);
            for (size_t i = 0; i < rows; i++) {
                tile[i][j] = add_product(paired, tile[i][j], left[i], right);
            }
        }
    }
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j += 4) {
            add_four(columns - j, tile[i] + j, sums + i * sums_stride + j);
        }
    }
}

UB_INLINE void cross_strip(bool paired, size_t rows, const float *a, ptrdiff_t a_stride, ub_rows b,
                           size_t width, double *sums, size_t sums_stride) {
    size_t j = 0;
    for (; rows == 1 && j + LONE_COLUMNS <= b.count; j += LONE_COLUMNS) {
        cross_tile(paired, 1, LONE_COLUMNS, a, a_stride, ub_row(b, j), b.stride, width, sums + j,
                   sums_stride);
    }
    for (; j < b.count; j += TILE_COLUMNS) {
        const float *right = b.first + (ptrdiff_t)j * b.stride;
        switch (b.count - j) {
        case 1:
            cross_tile(paired, rows, 1, a, a_stride, right, b.stride, width, sums + j, sums_stride);
            break;
        case 2:
            cross_tile(paired, rows, 2, a, a_stride, right, b.stride, width, sums + j, sums_stride);
            break;
        case 3:
            cross_tile(paired, rows, 3, a, a_stride, right, b.stride, width, sums + j, sums_stride);
            break;
        default:
            cross_tile(paired, rows, 4, a, a_stride, right, b.stride, width, sums + j, sums_stride);
        }
    }
}

/* Full strips keep the multipliers busy, but 8 rows are better as 4 and 4 than as 6 and 2. */
UB_INLINE size_t next_strip(size_t left, size_t most) {
    return left >= most && left != 8 ? most : ub_min(ub_min(left, 4), most);
}

UB_INLINE void cross_strips(bool paired, ub_rows a, ub_rows b, size_t width, double *sums,
                            size_t sums_stride) {
    for (size_t i = 0, rows = 0; i < a.count; i += rows) {
        rows = next_strip(a.count - i, TILE_ROWS);
        UB_WITH_CONSTANT(rows, size,
                         cross_strip(paired, ub_min(size, TILE_ROWS), ub_row(a, i), a.stride, b,
                                     width, sums + i * sums_stride, sums_stride));
    }
}

static void cross_panel(ub_rows a, ub_rows b, size_t width, double *sums, size_t sums_stride) {
    cross_strips(false, a, b, width, sums, sums_stride);
}

/* A strip of a stays in the L1 cache, and a panel of b in the L2 cache. */
enum { STRIP_FLOATS = 1024, PANEL = 64 };

static ub_rows panel_of(ub_rows rows, size_t first) {
    return (ub_rows){ub_row(rows, first), rows.stride, ub_min(PANEL, rows.count - first)};
}

static void cross(ub_rows a, ub_rows b, size_t width, double *sums, size_t sums_stride) {
    const size_t most = a.count > TILE_ROWS ? STRIP_FLOATS : RUN;
    for (size_t t = 0; t < width; t += most) {
        for (size_t j = 0; j < b.count; j += PANEL) {
            cross_panel(ub_rows_from(a, t), ub_rows_from(panel_of(b, j), t),
                        ub_min(most, width - t), sums + j, sums_stride);
        }
    }
}

#ifdef __AVX512F__
/* Rounds `width` floats of each row to bfloat16, two to an element. */
static ub_rows pair_up(ub_rows rows, size_t width, float *room) {
    for (size_t i = 0; i < rows.count; i++) {
        const float *row = ub_row(rows, i);
        for (size_t t = 0; t < width; t += 2 * UB_WIDTH) {
            const ub_vector next = t + UB_WIDTH < width ? ub_load(row + t + UB_WIDTH) : ub_splat(0);
            ub_vector pairs;
            __asm__("vcvtne2ps2bf16 %2, %1, %0" : "=v"(pairs) : "v"(ub_load(row + t)), "v"(next));
            ub_store(room + i * UB_COARSE_ROOM + t / 2, pairs);
        }
    }
    return (ub_rows){room, UB_COARSE_ROOM, rows.count};
}
#endif

static void coarse_cross(ub_rows a, ub_rows b, size_t width, float *room, double *sums) {
#ifdef __AVX512F__
    /* With fewer rows, rounding costs what it saves. Intel's processors gain nothing. */
    enum { LEAST_ROWS = 24, MOST = 2 * (UB_COARSE_ROOM - UB_WIDTH) };
    if (b.count >= LEAST_ROWS && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16")) {
        for (size_t t = 0; t < width; t += MOST) {
            const size_t run = ub_min(MOST, width - t);
            const size_t halved = ub_divide_up(run, 2 * UB_WIDTH) * UB_WIDTH;
            const ub_rows left = pair_up(ub_rows_from(a, t), run, room);
            for (size_t j = 0; j < b.count; j += PANEL) {
                const ub_rows right =
                    pair_up(ub_rows_from(panel_of(b, j), t), run, room + a.count * UB_COARSE_ROOM);
                cross_strips(true, left, right, halved, sums + j, b.count);
            }
        }
        return;
    }
#endif
    (void)room;
    cross(a, b, width, sums, b.count);
}

static void gram(ub_rows rows, size_t width, double *sums) {
    enum { IN_L1 = 1024 };
    for (size_t t = 0; t < width; t += IN_L1) {
        for (size_t i = 0; i < rows.count; i += TILE_ROWS) {
            const ub_rows before = {rows.first + t, rows.stride, ub_min(i + TILE_ROWS, rows.count)};
            cross_panel((ub_rows){ub_row(before, i), rows.stride, before.count - i}, before,
                        ub_min(IN_L1, width - t), sums + i * rows.count, rows.count);
        }
    }
}

static void product(const float *a, const float *b, size_t width, float *result) {
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        ub_store(result + t, ub_load(a + t) * ub_load(b + t));
    }
}

static void weighted_gram(ub_rows rows, const float *weights, size_t width, float *scratch,
                          double *sums) {
    enum { IN_L1 = 1024, WEIGHTED_ROWS = 3 };
    for (size_t t = 0; t < width; t += IN_L1) {
        const size_t run = ub_min(IN_L1, width - t);
        for (size_t i = 0; i < rows.count; i += WEIGHTED_ROWS) {
            const size_t strip = ub_min(WEIGHTED_ROWS, rows.count - i);
            for (size_t r = 0; r < strip; r++) {
                product(rows.first + (ptrdiff_t)(i + r) * rows.stride + t, weights + t, run,
                        scratch + r * run);
            }
            cross((ub_rows){scratch, (ptrdiff_t)run, strip},
                  (ub_rows){rows.first + t, rows.stride, i + strip}, run, sums + i * rows.count,
                  rows.count);
        }
    }
}

UB_INLINE void combine_run(size_t vectors, ub_rows rows, const float *coefficients,
                           const float *base, size_t t, float *result) {
    ub_vector sums[8];
    for (size_t v = 0; v < vectors; v++) {
        sums[v] = base != NULL ? ub_load(base + t + v * UB_WIDTH) : ub_splat(0);
    }
    for (size_t i = 0; i < rows.count; i++) {
        const float *row = rows.first + (ptrdiff_t)i * rows.stride + t;
        for (size_t v = 0; v < vectors; v++) {
            sums[v] += coefficients[i] * ub_load(row + v * UB_WIDTH);
        }
    }
    for (size_t v = 0; v < vectors; v++) {
        ub_store(result + t + v * UB_WIDTH, sums[v]);
    }
}

static void combine(ub_rows rows, const float *coefficients, const float *base, size_t width,
                    float *result) {
    size_t t = 0;
    for (; t + 8 * UB_WIDTH <= width; t += 8 * UB_WIDTH) {
        combine_run(8, rows, coefficients, base, t, result);
    }
    for (; t < width; t += UB_LANES) {
        combine_run(UB_PARTS, rows, coefficients, base, t, result);
    }
}

UB_INLINE void project_tile(size_t count, size_t vectors, ub_rows rows, const float *matrix,
                            size_t t, float *result, size_t stride) {
    ub_vector sums[STRIP][STRIP_VECTORS] = {0};
    for (size_t j = 0; j < rows.count; j++) {
        const float *row = rows.first + (ptrdiff_t)j * rows.stride + t;
        for (size_t i = 0; i < count; i++) {
            for (size_t v = 0; v < vectors; v++) {
                sums[i][v] += matrix[i * rows.count + j] * ub_load(row + v * UB_WIDTH);
            }
        }
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t v = 0; v < vectors; v++) {
            ub_store(result + i * stride + t + v * UB_WIDTH, sums[i][v]);
        }
    }
}

UB_INLINE void project_strip(size_t count, ub_rows rows, const float *matrix, size_t width,
                             float *result, size_t stride) {
    size_t t = 0;
    for (; t + STRIP_VECTORS * UB_WIDTH <= width; t += STRIP_VECTORS * UB_WIDTH) {
        project_tile(count, STRIP_VECTORS, rows, matrix, t, result, stride);
    }
    for (; WIDE && t < width; t += UB_WIDTH) {
        project_tile(count, 1, rows, matrix, t, result, stride);
    }
}

static void project(ub_rows rows, const float *matrix, size_t count, size_t width, float *result,
                    size_t stride) {
    enum { IN_L1 = 64 };
    for (size_t t = 0; t < width; t += IN_L1) {
        const ub_rows run = {rows.first + t, rows.stride, rows.count};
        /* There are more rows than the processor's own prefetcher follows, unless they are lags. */
        for (size_t j = 0; rows.stride > 0 && t + 2 * IN_L1 <= width && j < rows.count; j++) {
            for (size_t ahead = IN_L1; ahead < 2 * IN_L1; ahead += UB_LANES) {
                __builtin_prefetch(run.first + (ptrdiff_t)j * rows.stride + ahead);
            }
        }
        for (size_t i = 0, strip = 0; i < count; i += strip) {
            strip = next_strip(count - i, STRIP);
            UB_WITH_CONSTANT(strip, size,
                             project_strip(ub_min(size, STRIP), run, matrix + i * rows.count,
                                           ub_min(IN_L1, width - t), result + i * stride + t,
                                           stride));
        }
    }
}

static double sum(const float *row, size_t width) {
    double total = 0;
    for (size_t first = 0; first < width; first += RUN) {
        ub_vector sums[UB_PARTS] = {0};
        for (size_t t = first; t < ub_min(first + RUN, width); t += UB_LANES) {
            for (size_t part = 0; part < UB_PARTS; part++) {
                sums[part] += ub_load(row + t + part * UB_WIDTH);
            }
        }
        for (size_t part = 0; part < UB_PARTS; part++) {
            total += ub_total(sums[part]);
        }
    }
    return total;
}

/* Two sums for each of 4 x 3 pairs fill the registers of AVX-512, and for 2 x 3 those of AVX2. */
enum { PAIR_ROWS = WIDE ? 4 : 2, PAIR_COLUMNS = 3 };

/* The products of some rows with some others, both ways round, in one vector's lanes. */
typedef struct {
    ub_vector forward[PAIR_ROWS][PAIR_COLUMNS], backward[PAIR_ROWS][PAIR_COLUMNS];
} pair_tile;

/* Rows from i on with rows from j on. */
UB_INLINE void multiply_pairs(ub_rows a, ub_rows b, size_t i, size_t j, size_t width,
                              pair_tile *tile) {
    const size_t n = a.count;
    pair_tile own = *tile;
    for (size_t t = 0; t < width; t += UB_LANES) {
        for (size_t row = 0; row < PAIR_ROWS; row++) {
            const ub_vector own_a = ub_load(ub_row(a, ub_min(i + row, n - 1)) + t);
            const ub_vector own_b = ub_load(ub_row(b, ub_min(i + row, n - 1)) + t);
            for (size_t column = 0; column < PAIR_COLUMNS; column++) {
                const size_t other = ub_min(j + column, n - 1);
                own.forward[row][column] += own_a * ub_load(ub_row(b, other) + t);
                own.backward[row][column] += own_b * ub_load(ub_row(a, other) + t);
            }
        }
    }
    *tile = own;
}

UB_INLINE void add_pairs(const pair_tile *tile, size_t n, size_t i, size_t j, ub_lane_sums sums) {
    for (size_t k = 0; k < PAIR_ROWS * PAIR_COLUMNS; k++) {
        const size_t first = i + k / PAIR_COLUMNS;
        const size_t second = j + k % PAIR_COLUMNS;
        const ub_vector there = tile->forward[k / PAIR_COLUMNS][k % PAIR_COLUMNS];
        const ub_vector back = tile->backward[k / PAIR_COLUMNS][k % PAIR_COLUMNS];
        if (second < first && first < n) {
            const quad four =
                total_each((const ub_vector[]){there, back, there * there, back * back});
            sums.totals[first * n + second] += four[0];
            sums.totals[second * n + first] += four[1];
            sums.squares[first * n + second] += four[2];
            sums.squares[second * n + first] += four[3];
            sums.products[first * n + second] += add_across(there * back);
        }
    }
}

UB_INLINE void square_tile(ub_rows a, ub_rows b, size_t i, size_t j, size_t width,
                           ub_lane_sums sums) {
    /* Vectors that share a cache line take turns, while the line is in the L1 cache. */
    enum { IN_L1 = 256 };
    const size_t most = UB_PARTS > 1 ? IN_L1 : width;
    pair_tile tiles[UB_PARTS] = {0};
    for (size_t t = 0; t < width; t += most) {
        for (size_t part = 0; part < UB_PARTS; part++) {
            const size_t first = t + part * UB_WIDTH;
            multiply_pairs(ub_rows_from(a, first), ub_rows_from(b, first), i, j,
                           ub_min(most, width - t), tiles + part);
        }
    }
    for (size_t part = 0; part < UB_PARTS; part++) {
        add_pairs(tiles + part, a.count, i, j, sums);
    }
}

static void square_lanes(ub_rows a, ub_rows b, size_t width, ub_lane_sums sums) {
    /* Rows of each side that stay in the L2 cache while all later ones go by. */
    enum { IN_L2 = 12 };
    for (size_t i = 0; i < a.count; i++) {
        cross(ub_one_row(ub_row(a, i)), ub_one_row(ub_row(b, i)), width,
              sums.totals + i * (a.count + 1), 0);
    }
    for (size_t strip = 0; strip < a.count; strip += IN_L2) {
        for (size_t i = strip; i < a.count; i += PAIR_ROWS) {
            for (size_t j = strip; j + 1 < i + PAIR_ROWS && j < strip + IN_L2; j += PAIR_COLUMNS) {
                square_tile(a, b, i, j, width, sums);
            }
        }
    }
}

UB_KERNELS(ub_row_kernels) = {cross,   coarse_cross, gram, weighted_gram, combine,
                              project, product,      sum,  square_lanes};
