// Thin wrappers around single instructions. No other device code holds PTX.
#pragma once

#define DEVICE __device__ __forceinline__

// Lets the compiler use global loads for a pointer that was read from memory.
template <class T> DEVICE T *global(void *pointer) {
    __builtin_assume(__isGlobal(pointer));
    return (T *)pointer;
}

DEVICE char *dynamic_shared() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

DEVICE unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// A kernel may start while the one before it still runs. Until it has called this, it may read only
// its arguments and the model's constants, and write nothing. From then on the next may start.
// Calling it again costs nothing.
DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// ---- Numbers ----

DEVICE float half_to_float(unsigned short bits) {
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
    return number;
}

// Each rounds two floats into one word, the first in its low half.
DEVICE unsigned pack_halves(float low, float high) {
    unsigned bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE unsigned pack_bfloats(float low, float high) {
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

DEVICE float larger_or_nan(float x, float y) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

// The same for two 16-bit floats at once.
template <bool BFLOAT> DEVICE unsigned larger_pair_or_nan(unsigned x, unsigned y) {
    if constexpr (BFLOAT) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    else asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    return x;
}

DEVICE float quick_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// ---- Copies to shared memory that run in the background ----

// Copies 16 bytes, or writes zeros without reading anything.
DEVICE void copy_start(void *shared, const void *source, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                 "l"(source), "r"(valid ? 16 : 0)
                 : "memory");
}

DEVICE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's committed groups are unfinished.
template <int PENDING> DEVICE void copy_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// ---- Tensor cores, a warp at a time ----

// Loads four 8 x 8 matrices of 16-bit elements. Each lane names one of the 32 rows.
template <bool TRANSPOSED> DEVICE void load_matrices(unsigned (&to)[4], const void *row) {
#define LOAD(suffix)                                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                      \
                 : "r"(shared_address(row))                                                \
                 : "memory")
    if constexpr (TRANSPOSED) LOAD(".trans");
    else LOAD("");
#undef LOAD
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8)
template <bool BFLOAT>
DEVICE void warp_multiply(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MULTIPLY(type)                                                 \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"        \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (BFLOAT) MULTIPLY("bf16");
    else MULTIPLY("f16");
#undef MULTIPLY
}

// sums (16 x 8) += a (16 x 8) * b (8 x 8), of whose elements only the upper 19 bits count.
DEVICE void warp_multiply_tf32(float (&sums)[4], const float (&a)[4], float b0, float b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
          "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// sums (16 x 8) += a (16 x 32) * b (32 x 8)
template <bool A_SIGNED, bool B_SIGNED>
DEVICE void warp_multiply_bytes(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MULTIPLY(types)                                              \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." types ".s32 "       \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"      \
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (A_SIGNED && B_SIGNED) MULTIPLY("s8.s8");
    else if constexpr (A_SIGNED) MULTIPLY("s8.u8");
    else if constexpr (B_SIGNED) MULTIPLY("u8.s8");
    else MULTIPLY("u8.u8");
#undef MULTIPLY
}

#if __CUDA_ARCH__ == 900
// ---- Tensor cores, four warps at a time, and clusters of blocks ----

// Makes what this thread has put in shared memory visible to the tensor cores and the copy engine.
DEVICE void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Describes rows of 128 bytes whose 16-byte pieces are permuted by the row's number modulo 8.
DEVICE unsigned long long tile_descriptor(const void *tile) {
    const unsigned long long SWIZZLE_128 = 1ull << 62, EIGHT_ROWS = 1024ull >> 4 << 32;
    return SWIZZLE_128 | EIGHT_ROWS | 1 << 16 | (shared_address(tile) & 0x3FFFF) >> 4;
}

// Starts sums (64 x COLUMNS) += a (64 x 64) * transpose(b (COLUMNS x 64)), for two such tiles that
// are aligned to 1024 bytes.
template <bool BFLOAT, int COLUMNS>
DEVICE void group_multiply(float (&sums)[COLUMNS / 2], const void *a, const void *b) {
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define FIRST_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define FIRST_32 FIRST_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define FIRST_64                                                                \
    FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
             ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define FIRST_96                                                                \
    FIRST_64 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
             ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define FIRST_128                                                                           \
    FIRST_96 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
             ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define ISSUE(shape, type, operands, ...)                                                 \
    asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." type "." type " " operands \
                 ", 1, 1, 1, 0, 0;"                                                       \
                 : __VA_ARGS__                                                            \
                 : "l"(left + 2 * i), "l"(right + 2 * i))
#define MULTIPLY(type)                                                                             \
    if constexpr (COLUMNS == 32) ISSUE("m64n32k16", type, "{" FIRST_16 "}, %16, %17", SUMS_16(0)); \
    else if constexpr (COLUMNS == 64)                                                              \
        ISSUE("m64n64k16", type, "{" FIRST_32 "}, %32, %33", SUMS_32(0));                          \
    else if constexpr (COLUMNS == 128)                                                             \
        ISSUE("m64n128k16", type, "{" FIRST_64 "}, %64, %65", SUMS_32(0), SUMS_32(32));            \
    else if constexpr (COLUMNS == 192)                                                             \
        ISSUE("m64n192k16", type, "{" FIRST_96 "}, %96, %97", SUMS_32(0), SUMS_32(32),             \
              SUMS_32(64));                                                                        \
    else                                                                                           \
        ISSUE("m64n256k16", type, "{" FIRST_128 "}, %128, %129", SUMS_32(0), SUMS_32(32),          \
              SUMS_32(64), SUMS_32(96))
    unsigned long long left = tile_descriptor(a), right = tile_descriptor(b);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (BFLOAT) {
            MULTIPLY("bf16");
        } else {
            MULTIPLY("f16");
        }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#undef MULTIPLY
}

// The same for 64 columns, where the product replaces the sums.
template <bool BFLOAT>
DEVICE void group_multiply_afresh(float (&sums)[32], const void *a, const void *b) {
#define MULTIPLY(type)                                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" FIRST_32 \
                 "}, %32, %33, %34, 1, 1, 0, 0;"                                           \
                 : SUMS_16(0), SUMS_16(16)                                                 \
                 : "l"(left + 2 * i), "l"(right + 2 * i), "n"(ADDS))
    unsigned long long left = tile_descriptor(a), right = tile_descriptor(b);
    auto issue = [&]<int ADDS>(int i) {
        if constexpr (BFLOAT) MULTIPLY("bf16");
        else MULTIPLY("f16");
    };
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    issue.template operator()<0>(0);
#pragma unroll
    for (int i = 1; i < 4; i++) issue.template operator()<1>(i);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#undef MULTIPLY
}

// Starts sums (64 x 64) += a (64 x 64) * b (64 x 64), where each warp holds its rows of a as
// warp_multiply does, and b is a tile.
template <bool BFLOAT>
DEVICE void group_multiply_held(float (&sums)[32], unsigned (&a)[4][4], const void *b) {
#define MULTIPLY(type)                                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type " {" FIRST_32 \
                 "}, {%32,%33,%34,%35}, %36, 1, 1, 1, 1;"                                  \
                 : SUMS_16(0), SUMS_16(16)                                                 \
                 : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]), "l"(right + 128 * i))
    unsigned long long right = tile_descriptor(b);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if constexpr (BFLOAT) MULTIPLY("bf16");
        else MULTIPLY("f16");
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#undef MULTIPLY
}

// Keeps the compiler from moving work on these registers to the other side.
template <class T, int COUNT> DEVICE void hold_in_registers(T (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        if constexpr (T(0.5) > 0) asm volatile("" : "+f"(values[i])::"memory");
        else asm volatile("" : "+r"(values[i])::"memory");
    }
}

template <int PENDING> DEVICE void group_multiply_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Only after this may the sums be read.
template <int COUNT> DEVICE void group_multiply_finish(float (&sums)[COUNT]) {
    group_multiply_wait<0>();
    hold_in_registers(sums);
}

// Barriers in shared memory, which open each time that `count` threads have arrived.
DEVICE void barrier_create(void *barrier, int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)),
                 "r"(count)
                 : "memory");
}

DEVICE void barrier_arrive(void *barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

DEVICE void barrier_arrive_after_copies(void *barrier) {
    asm volatile(
        "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(barrier))
        : "memory");
}

// `lap` is the number of the opening, modulo 2.
DEVICE void barrier_wait(void *barrier, int lap) {
    asm volatile(
        "{.reg .pred open;\nAGAIN: mbarrier.try_wait.parity.shared::cta.b64 open, [%0], %1;\n"
        "@!open bra AGAIN;}" ::"r"(shared_address(barrier)),
        "r"(lap)
        : "memory");
}

// Arrives, and keeps the barrier shut until the copy engine has brought that many bytes.
DEVICE void barrier_expect(void *barrier, int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

// As __syncthreads, for the threads that give the same number, which is not zero.
DEVICE void synchronize_some(int number, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Waits until all blocks of the cluster have started.
DEVICE void cluster_meet() {
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

DEVICE void cluster_synchronize() {
    asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of a block of this cluster.
DEVICE float *in_cluster(float *local, int block) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(local) : "r"(block));
    return local;
}

// The reverse of load_matrices.
DEVICE void store_matrices(void *row, const unsigned (&from)[4]) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
        "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
        : "memory");
}

// ---- The copy engine, which moves the boxes that cuda/tensor_map.h describes ----

// Before a thread first uses a map, since another may have lain at its address.
DEVICE void map_acquire(const void *map) {
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
}

#define BOX_LOAD(axes, mode, places, ...)                                                         \
    asm volatile("cp.async.bulk.tensor." axes ".shared::cluster.global" mode                      \
                 ".mbarrier::complete_tx::bytes [%0], [%1, " places::"r"(shared_address(shared)), \
                 "l"(map), "r"(shared_address(barrier)), __VA_ARGS__                              \
                 : "memory")

DEVICE void box_load(void *shared, const void *map, void *barrier, int x, int y) {
    BOX_LOAD("2d", "", "{%3,%4}], [%2];", "r"(x), "r"(y));
}

DEVICE void box_load(void *shared, const void *map, void *barrier, int x, int y, int z) {
    BOX_LOAD("3d", "", "{%3,%4,%5}], [%2];", "r"(x), "r"(y), "r"(z));
}

// One place of each window, from the window whose corner is at x and y onwards.
DEVICE void patches_load(void *shared, const void *map, void *barrier, int channel, int x, int y,
                         int image, unsigned short along, unsigned short down) {
    BOX_LOAD("4d", ".im2col", "{%3,%4,%5,%6}], [%2], {%7,%8};", "r"(channel), "r"(x), "r"(y),
             "r"(image), "h"(along), "h"(down));
}

DEVICE void box_store(const void *map, const void *shared, int x, int y) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2,%3}], [%1];\n"
                 "cp.async.bulk.commit_group;" ::"l"(map),
                 "r"(shared_address(shared)), "r"(x), "r"(y)
                 : "memory");
}

// Until this thread's stores have read their shared memory.
DEVICE void box_stores_wait() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }
#endif
