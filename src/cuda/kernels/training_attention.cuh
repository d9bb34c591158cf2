// Attention for training, and its gradients: see ops/training.h. No kernel stores the weights. A
// block holds 64 tokens of one side, and those of the other side pass by in tiles of SPAN. The
// gradient of the queries has a kernel of its own, so that no sum is shared between blocks and
// every run gives the same bits.
#pragma once

#include "attention.cuh"
#include "attention_products.cuh"
#include "dropout.cuh"

template <class Mask> DEVICE float as_bias(Mask mask) {
    if constexpr (is_same<Mask, bool>) return mask ? 0 : -INFINITY;
    else return widen(mask);
}

template <class T> DEVICE T *head_of(const Scores &scores, int sequence, int head) {
    return global<T>(scores.data) + sequence * scores.sequence + head * scores.head;
}

// Finds the squares that the mask hides, or leaves alone. Most masks have few others. A thread
// takes one key and a quarter of the queries.
template <class Mask> DEVICE void classify_squares(const SquareArguments &a) {
    const int EACH = HELD_TOKENS / 4;
    int key = threadIdx.x % HELD_TOKENS, quarter = threadIdx.x / HELD_TOKENS;
    int64_t item = blockIdx.x;
    int64_t left = peel(item, (a.dims[3] + HELD_TOKENS - 1) / HELD_TOKENS) * HELD_TOKENS;
    int64_t top = peel(item, (a.dims[2] + HELD_TOKENS - 1) / HELD_TOKENS) * HELD_TOKENS;
    int head = peel(item, a.dims[1]);
    const Mask *column =
        head_of<Mask>(a.mask, item, head) + lesser(left + key, a.dims[3] - 1) * a.mask.key;
    Square &square = global<Square>(a.squares)[blockIdx.x];
    float biases[EACH];
    await_inputs();
    UNROLL for (int i = 0; i < EACH; i++) biases[i] =
        as_bias(column[lesser(top + quarter * EACH + i, a.dims[2] - 1) * a.mask.query]);
    bool changes = false;
    unsigned shown = 0;
    UNROLL for (int i = 0; i < EACH; i++) {
        changes |= biases[i] != 0, shown |= (biases[i] != -INFINITY) << i;
        unsigned keys = __ballot_sync(~0u, biases[i] != -INFINITY);
        if (key % 32 == 0) ((uint32_t *)&square.by_query[quarter * EACH + i])[key / 32] = keys;
    }
    ((uint16_t *)&square.by_key[key])[quarter] = shown;
    shown = __syncthreads_or(shown), changes = __syncthreads_or(changes);
    if (threadIdx.x == 0)
        square.kind = !shown ? SQUARE_HIDDEN : changes ? SQUARE_MASKED : SQUARE_PLAIN;
}

// The bits from `count` on are zero.
DEVICE uint64_t lowest_bits(int count) {
    return count >= 64 ? ~0ull : (1ull << greater(count, 0)) - 1;
}

// Steps through the tiles that are not hidden. A warp looks at 32 of them at once.
template <class Classify> struct Tour {
    int count;
    Classify classify;
    int window = -1;
    unsigned shown = 0, masked = 0;

    DEVICE int next(int tile) {
        for (; tile < count; tile = (tile | 31) + 1) {
            if (tile / 32 != window) {
                int own = (window = tile / 32) * 32 + threadIdx.x % 32;
                int kind = own < count ? classify(own) : SQUARE_HIDDEN;
                shown = __ballot_sync(~0u, kind != SQUARE_HIDDEN);
                masked = __ballot_sync(~0u, kind == SQUARE_MASKED);
            }
            if (shown >> tile % 32) return tile + __ffs(shown >> tile % 32) - 1;
        }
        return count;
    }
};

// What the three kernels share. The block holds keys if HOLDS_KEYS, and otherwise queries.
template <class Products, class Mask, int SPAN, bool HOLDS_KEYS> struct Block {
    typedef typename Products::T T;
    typedef Fragment<SPAN> Weights;
    typedef Fragment<Products::DEPTH> Sums;
    template <int ROWS> using Tile = typename Products::template Tile<ROWS>;

    const TrainingAttentionArguments &a;
    int sequence, head, top; // The head is that of the block's result.

    // Under a causal mask the longest tasks start first. Only a section of the heads runs at a
    // time, so that what passes by stays in the cache.
    DEVICE Block(const TrainingAttentionArguments &a) : a(a) {
        int heads = HOLDS_KEYS ? a.heads / a.laps : a.heads;
        int tasks = ((HOLDS_KEYS ? a.keys : a.queries) + HELD_TOKENS - 1) / HELD_TOKENS;
        int first = blockIdx.x / tasks / a.section * a.section, rest = blockIdx.x - first * tasks;
        int size = lesser(a.section, a.sequences * heads - first), item = first + rest % size;
        top = (HOLDS_KEYS ? rest / size : tasks - 1 - rest / size) * HELD_TOKENS;
        sequence = item / heads, head = item % heads;
    }

    template <class Shared> static DEVICE Shared &shared() {
        char *memory = dynamic_shared();
        return *(Shared *)(memory + (-shared_address(memory) & 1023));
    }

    DEVICE T *vector(const Heads &tensor, int of_head, int token) const {
        return global<T>(tensor.data) + sequence * tensor.sequence + of_head * tensor.head +
               token * tensor.token;
    }

    // The row of the weights, which also numbers log_sum and the notes.
    DEVICE int64_t row_number(int of_head, int query) const {
        return (int64_t(sequence) * a.heads + of_head) * a.queries + query;
    }

    // Rows from `end` on, and columns from `depth` on, become zeros.
    template <int ROWS>
    DEVICE void fill(Tile<ROWS> &tile, const Heads &tensor, int of_head, int first, int end,
                     int depth) const {
        const int EACH = 16 / sizeof(T), ACROSS = Products::DEPTH / EACH;
        const T *source = vector(tensor, of_head, first);
        int64_t pitch = tensor.token;
        UNROLL for (int i = 0; i < ROWS * ACROSS; i += ATTENTION_THREADS) {
            bool is_even = ATTENTION_THREADS % ACROSS == 0; // Then a thread keeps its column.
            int row = is_even ? i / ACROSS + threadIdx.x / ACROSS : (i + threadIdx.x) / ACROSS;
            int column = (is_even ? threadIdx.x : i + threadIdx.x) % ACROSS * EACH;
            if (i + ATTENTION_THREADS <= ROWS * ACROSS || row < ROWS)
                copy_start(tile.at(row, column), source + row * pitch + column,
                           row < end - first && column < depth);
        }
    }

    DEVICE float added(int of_head, int held, int passing) const {
        if constexpr (!is_present<Mask> || is_same<Mask, bool>) return 0;
        else
            return widen(head_of<Mask>(a.mask, sequence,
                                       of_head)[(HOLDS_KEYS ? passing : held) * a.mask.query +
                                                (HOLDS_KEYS ? held : passing) * a.mask.key]);
    }

    // These four are for the tile that starts at the token `base` of the passing side.
    DEVICE const Square &square(int of_head, int base) const {
        return head_of<Square>(a.squares, sequence,
                               of_head)[(HOLDS_KEYS ? base : top) / HELD_TOKENS * a.squares.query +
                                        (HOLDS_KEYS ? top : base) / HELD_TOKENS * a.squares.key];
    }

    DEVICE int classify(int of_head, int base) const {
        int query = HOLDS_KEYS ? base : top, last_query = query + (HOLDS_KEYS ? SPAN : 64) - 1;
        int key = HOLDS_KEYS ? top : base, last_key = key + (HOLDS_KEYS ? 64 : SPAN) - 1;
        if (a.causal && key > last_query) return SQUARE_HIDDEN;
        int kind = is_present<Mask> ? square(of_head, base).kind : SQUARE_PLAIN;
        bool is_cut = last_query >= a.queries || last_key >= a.keys || a.causal && last_key > query;
        return kind == SQUARE_PLAIN && (is_cut || a.scale <= 0) ? SQUARE_MASKED : kind;
    }

    // What the mask shows to this thread's two rows. It is asked for before the scores are waited
    // for.
    struct View {
        bool is_masked;
        uint64_t shown[2] = {~0ull, ~0ull};
    };

    DEVICE View look(bool is_masked, int of_head, int base) const {
        View view = {is_masked};
        if (!is_present<Mask> || !is_masked) return view;
        const Square &own = square(of_head, base);
        UNROLL for (int r = 0; r < 2; r++) view.shown[r] =
            (HOLDS_KEYS ? own.by_key : own.by_query)[Weights::row(r)];
        return view;
    }

    // Returns the positive factor by which the scores have still to be multiplied.
    DEVICE float adjust(Weights &scores, const View &view, int of_head, int base) const {
        float scale = a.scale;
        if (!view.is_masked) return scale;
        UNROLL for (int r = 0; r < 2; r++) {
            int held = top + scores.row(r), end = HOLDS_KEYS ? a.queries : a.keys;
            uint64_t seen = view.shown[r] >> base % HELD_TOKENS & lowest_bits(end - base);
            if (a.causal)
                seen &= HOLDS_KEYS ? ~lowest_bits(held - base) : lowest_bits(held + 1 - base);
            if (held >= (HOLDS_KEYS ? a.keys : a.queries)) seen = 0;
            seen >>= scores.column(0);
            UNROLL for (int i = 0; i < scores.COUNT; i++) {
                bool is_seen = seen >> (i / 2 * 8 + i % 2) & 1;
                float bias = is_seen ? added(of_head, held, base + scores.column(i)) : 0;
                scores(r, i) = is_seen ? fmaf(scores(r, i), scale, bias) : -INFINITY;
            }
        }
        return 1;
    }

    // Calls work(tile, side, is_masked) for each tile that is not hidden, while fetch(tile, side)
    // brings the next one to the other side.
    template <class Classify, class Fetch, class Work>
    static DEVICE void visit(int count, Classify classify, Fetch fetch, Work work) {
        Tour<Classify> tour = {count, classify};
        int tile = tour.next(0);
        if (tile < count) fetch(tile, 0);
        for (int side = 0;; side ^= 1) {
            bool is_masked = tour.masked >> tile % 32 & 1;
            int following = tour.next(tile + 1);
            copy_commit();
            copy_wait<0>();
            if (tile == count) return;
            Products::publish();
            __syncthreads();
            if (following < count) fetch(following, side ^ 1);
            work(tile, side, is_masked);
            tile = following;
        }
    }

    // The same for a block that holds queries. Work is given the tile's first key.
    template <class Work>
    DEVICE void visit_keys(Tile<SPAN> (&keys)[2], Tile<SPAN> (&values)[2], Work work) const {
        int shared_head = head / a.group;
        visit((a.keys + SPAN - 1) / SPAN, [&](int tile) { return classify(head, tile * SPAN); },
              [&](int tile, int side) {
                  fill(keys[side], a.key, shared_head, tile * SPAN, a.keys, a.depth);
                  fill(values[side], a.value, shared_head, tile * SPAN, a.keys, a.value_depth);
              },
              [&](int tile, int side, bool is_masked) { work(tile * SPAN, side, is_masked); });
    }

    // Stores one of this thread's two rows.
    DEVICE void store(Sums &sums, int r, float factor, const Heads &tensor, int depth) const {
        struct alignas(2 * sizeof(T)) Two {
            T first, second;
        };
        int token = top + sums.row(r);
        if (token >= (HOLDS_KEYS ? a.keys : a.queries)) return;
        T *target = vector(tensor, head, token);
        UNROLL for (int i = 0; i < sums.COUNT; i += 2) if (i * 4 < depth) *
            (Two *)(target + sums.column(i)) = {convert<T>(factor * sums(r, i)),
                                                convert<T>(factor * sums(r, i + 1))};
    }
};

template <class Products, class Mask, int SPAN, bool DROPS>
DEVICE void training_attention(const TrainingAttentionArguments &a) {
    typedef Block<Products, Mask, SPAN, false> Queries;
    struct Shared {
        typename Queries::template Tile<HELD_TOKENS> queries;
        typename Queries::template Tile<SPAN> keys[2], values[2];
    } &shared = Queries::template shared<Shared>();
    const Queries block(a);
    typename Queries::Sums sums;
    float peaks[2] = {-INFINITY, -INFINITY}, totals[2] = {};
    uint64_t dropout_keys[2];
    uint32_t threshold = a.dropout.threshold;
    await_inputs();
    block.fill(shared.queries, a.query, block.head, block.top, a.queries, a.depth);
    UNROLL for (int r = 0; r < 2 && DROPS; r++) dropout_keys[r] =
        dropout_row_key(a.dropout, block.row_number(block.head, block.top + sums.row(r)));

    block.visit_keys(shared.keys, shared.values, [&](int base, int side, bool is_masked) {
        auto view = block.look(is_masked, block.head, base);
        typename Queries::Weights scores;
        Products::compare(scores, shared.queries, shared.keys[side]);
        Products::finish(scores);
        float scale = block.adjust(scores, view, block.head, base);
        UNROLL for (int r = 0; r < 2; r++) {
            float peak = -INFINITY;
            UNROLL for (int i = 0; i < scores.COUNT; i++) peak = fmaxf(peak, scores(r, i));
            peak = fmaxf(peaks[r], scale * across<4>(peak, Largest()));
            float zero = baseline(peak), factor = quick_exp(peaks[r] - zero);
            peaks[r] = peak, totals[r] *= factor;
            UNROLL for (int i = 0; i < sums.COUNT; i++) sums(r, i) *= factor;
            UNROLL for (int i = 0; i < scores.COUNT; i++) {
                totals[r] += scores(r, i) = quick_exp(fmaf(scores(r, i), scale, -zero));
                if (DROPS && !dropout_keeps(dropout_keys[r], base + scores.column(i), threshold))
                    scores(r, i) = 0;
            }
        }
        Products::weigh(sums, scores, shared.values[side]);
        Products::finish(sums);
    });

    UNROLL for (int r = 0; r < 2; r++) {
        float total = across<4>(totals[r], Sum());
        int query = block.top + sums.row(r);
        block.store(sums, r, total == 0 ? 0 : a.dropout.boost / total, a.y, a.value_depth);
        if (query < a.queries && threadIdx.x % 4 == 0)
            global<float>(a.log_sum)[block.row_number(block.head, query)] =
                total == 0 ? INFINITY : peaks[r] + logf(total);
    }
}

// Turns a score into its weight after dropout, and the weight's gradient into the score's. The
// first lacks the boost, and the second the scale.
template <bool DROPS>
DEVICE void differentiate(float &score, float &slope, float scale, const QueryNote &note, int key,
                          const Dropout &dropout) {
    float weight = quick_exp(fmaf(score, scale, -note.log_sum));
    bool is_kept = !DROPS || dropout_keeps(note.dropout_key, key, dropout.threshold);
    slope =
        weight * (DROPS ? fmaf(slope, is_kept ? dropout.boost : 0, -note.mean) : slope - note.mean);
    score = is_kept ? weight : 0;
}

// The four threads that share a query write its note.
template <bool DROPS, class Queries> DEVICE QueryNote take_note(const Queries &block, int query) {
    const TrainingAttentionArguments &a = block.a;
    int row = lesser(query, a.queries - 1);
    int64_t number = block.row_number(block.head, row);
    QueryNote note = {global<float>(a.log_sum)[number]};
    UNROLL for (int start = 0; start < 4 * Queries::Sums::COUNT; start += 4 * LANES) {
        int first = start + threadIdx.x % 4 * LANES;
        auto y = load_aligned(block.vector(a.y, block.head, row) + first, first < a.value_depth);
        auto dy = load_aligned(block.vector(a.dy, block.head, row) + first, first < a.value_depth);
        UNROLL for (int i = 0; i < LANES; i++) note.mean += widen(y.at[i]) * widen(dy.at[i]);
    }
    note.mean = across<4>(note.mean, Sum());
    if (DROPS) note.dropout_key = dropout_row_key(a.dropout, number);
    if (row == query && threadIdx.x % 4 == 0) global<QueryNote>(a.notes)[number] = note;
    return note;
}

template <class Products, class Mask, int SPAN, bool DROPS>
DEVICE void query_gradient(const TrainingAttentionArguments &a) {
    typedef Block<Products, Mask, SPAN, false> Queries;
    struct Shared {
        typename Queries::template Tile<HELD_TOKENS> queries, dy;
        typename Queries::template Tile<SPAN> keys[2], values[2];
    } &shared = Queries::template shared<Shared>();
    const Queries block(a);
    const Dropout dropout = a.dropout;
    typename Queries::Sums sums;
    await_inputs();
    block.fill(shared.queries, a.query, block.head, block.top, a.queries, a.depth);
    block.fill(shared.dy, a.dy, block.head, block.top, a.queries, a.value_depth);
    const QueryNote notes[2] = {take_note<DROPS>(block, block.top + sums.row(0)),
                                take_note<DROPS>(block, block.top + sums.row(1))};

    block.visit_keys(shared.keys, shared.values, [&](int base, int side, bool is_masked) {
        auto view = block.look(is_masked, block.head, base);
        typename Queries::Weights scores, slopes;
        Products::compare(scores, shared.queries, shared.keys[side]);
        Products::compare(slopes, shared.dy, shared.values[side]);
        Products::finish(scores), Products::finish(slopes);
        float scale = block.adjust(scores, view, block.head, base);
        UNROLL for (int r = 0; r < 2; r++) UNROLL for (int i = 0; i < scores.COUNT; i++)
            differentiate<DROPS>(scores(r, i), slopes(r, i), scale, notes[r],
                                 base + scores.column(i), dropout);
        Products::weigh(sums, slopes, shared.keys[side]);
        Products::finish(sums);
    });
    UNROLL for (int r = 0; r < 2; r++) block.store(sums, r, a.scale, a.dquery, a.depth);
}

// The queries of `laps` heads that share the keys pass by, one head after another.
template <class Products, class Mask, int SPAN, bool DROPS>
DEVICE void key_and_value_gradient(const TrainingAttentionArguments &a) {
    typedef Block<Products, Mask, SPAN, true> Keys;
    struct Shared {
        typename Keys::template Tile<HELD_TOKENS> keys, values;
        typename Keys::template Tile<SPAN> queries[2], dy[2];
        QueryNote notes[2][SPAN];
    } &shared = Keys::template shared<Shared>();
    const Keys block(a);
    const Dropout dropout = a.dropout;
    typename Keys::Sums dkeys, dvalues;
    int tiles = (a.queries + SPAN - 1) / SPAN;
    int shared_head = block.head * a.laps / a.group;
    auto lap_of = [&](int tile) { return tile < tiles ? 0 : tile / tiles; };
    auto head_for = [&](int tile) { return block.head * a.laps + lap_of(tile); };
    auto base_for = [&](int tile) { return (tile - lap_of(tile) * tiles) * SPAN; };
    await_inputs();
    block.fill(shared.keys, a.key, shared_head, block.top, a.keys, a.depth);
    block.fill(shared.values, a.value, shared_head, block.top, a.keys, a.value_depth);

    auto classify = [&](int tile) { return block.classify(head_for(tile), base_for(tile)); };
    auto fetch = [&](int tile, int side) {
        int head = head_for(tile), base = base_for(tile), query = base + threadIdx.x;
        block.fill(shared.queries[side], a.query, head, base, a.queries, a.depth);
        block.fill(shared.dy[side], a.dy, head, base, a.queries, a.value_depth);
        if (threadIdx.x < SPAN)
            copy_start(&shared.notes[side][threadIdx.x],
                       global<QueryNote>(a.notes) + block.row_number(head, query),
                       query < a.queries);
    };
    block.visit(a.laps * tiles, classify, fetch, [&](int tile, int side, bool is_masked) {
        auto view = block.look(is_masked, head_for(tile), base_for(tile));
        typename Keys::Weights scores, slopes;
        Products::compare(scores, shared.keys, shared.queries[side]);
        Products::compare(slopes, shared.values, shared.dy[side]);
        Products::finish(scores), Products::finish(slopes);
        float scale = block.adjust(scores, view, head_for(tile), base_for(tile));
        UNROLL for (int i = 0; i < scores.COUNT; i++) {
            QueryNote note = shared.notes[side][scores.column(i)];
            UNROLL for (int r = 0; r < 2; r++) differentiate<DROPS>(
                scores(r, i), slopes(r, i), scale, note, block.top + scores.row(r), dropout);
        }
        Products::weigh(dvalues, scores, shared.dy[side]);
        Products::weigh(dkeys, slopes, shared.queries[side]);
        Products::finish(dvalues), Products::finish(dkeys);
    });
    UNROLL for (int r = 0; r < 2; r++) {
        block.store(dkeys, r, a.scale, a.dkey, a.depth);
        block.store(dvalues, r, dropout.boost, a.dvalue, a.value_depth);
    }
}
