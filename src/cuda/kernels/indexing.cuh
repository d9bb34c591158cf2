// Moving elements by index or by position, with a thread for each.
#pragma once

#include "functions.cuh"

// Calls visit(element of the data, element of the values) wherever the indices are in range.
template <class Data, class Index, class Values, class Visit>
DEVICE void each_indexed(const IndexArguments &a, Visit visit) {
    await_inputs();
    FOR_EACH(position, a.extent.count) {
        Data *data = global<Data>(a.data.data);
        const Index *indices = global<Index>(a.indices.data);
        Values *values = global<Values>(a.values.data);
        unravel(a.extent, position, [&](int axis, int64_t index) {
            data += index * a.data.strides[axis];
            indices += index * a.indices.strides[axis];
            values += index * a.values.strides[axis];
        });
        bool valid = true;
        for (int i = 0; i < a.components && valid; i++) {
            int64_t index = indices[i * a.component_stride], size = a.sizes[i];
            valid = index >= -size && index < size;
            if (valid) data += (index < 0 ? index + size : index) * a.strides[i];
            else report_fault(a.site, index, size);
        }
        if (valid) visit(*data, *values);
    }
}

template <class Data, class Index, class Output> DEVICE void gather(const IndexArguments &a) {
    each_indexed<Data, Index, Output>(
        a, [](Data &element, Output &output) { output = convert<Output>(element); });
}

// Changes an element of any size atomically, through the word that holds it.
template <class Word, class T, class Change>
DEVICE void change_atomically(T &element, Change change) {
    int place = uint64_t(&element) % sizeof(Word);
    Word *word = (Word *)((char *)&element - place), expected, seen = *(volatile Word *)word;
    do {
        Word changed = expected = seen;
        T value;
        memcpy(&value, (char *)&changed + place, sizeof value);
        value = change(value);
        memcpy((char *)&changed + place, &value, sizeof value);
        seen = atomicCAS(word, expected, changed);
    } while (seen != expected);
}

template <class T, class Index, class Combine> DEVICE void scatter(const IndexArguments &a) {
    each_indexed<T, Index, T>(a, [&](T &element, T &update) {
        if constexpr (is_same<Combine, function::Add> && is_same<T, float>) {
            atomicAdd(&element, update);
        } else if constexpr (is_present<Combine>) {
            auto change = [&](T old) {
                return convert<T>(Combine::apply(widen(old), widen(update), Checker{a.site, true}));
            };
            if constexpr (sizeof(T) == 8) change_atomically<uint64_t>(element, change);
            else change_atomically<unsigned>(element, change);
        } else {
            element = update;
        }
    });
}

// Each gives the element of `size` that shows at a position outside them, or -1 for the filler.
struct Constant {
    static DEVICE int64_t source(int64_t, int64_t) { return -1; }
};
struct Edge {
    static DEVICE int64_t source(int64_t position, int64_t size) {
        return position < 0 ? 0 : size - 1;
    }
};
struct Wrap {
    static DEVICE int64_t source(int64_t position, int64_t size) { return modulo(position, size); }
};
struct Reflect {
    static DEVICE int64_t source(int64_t position, int64_t size) {
        int64_t period = greater<int64_t>(2 * size - 2, 1), phase = modulo(position, period);
        return phase < size ? phase : period - phase;
    }
};

template <class Mode, class Input, class Filler, class Output, bool IN_LANES>
DEVICE void pad(const PadArguments &a) {
    await_inputs();
    FOR_EACH(position, a.mapping.extent.count) {
        bool inside = true;
        Mapped<Input, Output, IN_LANES> place(a.mapping, position, [&](int axis, int64_t index) {
            index -= a.before[axis];
            if (index < 0 || index >= a.sizes[axis]) index = Mode::source(index, a.sizes[axis]);
            inside &= index >= 0;
            return index;
        });
        if (inside) place.store(place.load());
        else if constexpr (is_present<Filler>) place.fill(*global<Filler>(a.filler));
        else place.fill(Output{});
    }
}

// One position of PositionArguments.
struct Place {
    const PositionArguments &a;
    int64_t index = 0, other_index = 0, input_offset = 0, other_offset = 0, output_offset = 0;

    DEVICE Place(const PositionArguments &a, int64_t position) : a(a) {
        unravel(a.extent, position, [&](int axis, int64_t at) {
            if (axis == a.axis) index = at;
            if (axis == a.other_axis) other_index = at;
            input_offset += at * a.input.strides[axis];
            other_offset += at * a.other.strides[axis];
            output_offset += at * a.output.strides[axis];
        });
    }
    template <class T> DEVICE T input() const { return global<T>(a.input.data)[input_offset]; }
    template <class T> DEVICE T other() const { return global<T>(a.other.data)[other_offset]; }
    template <class T> DEVICE T &output() const { return global<T>(a.output.data)[output_offset]; }
    DEVICE int64_t size() const { return a.extent.dims[a.axis]; }
};

#define FOR_EACH_PLACE(place)          \
    await_inputs();                    \
    FOR_EACH(position, a.extent.count) \
    if (Place place(a, position); true)

// The axes are the columns and the rows. The flag keeps the upper triangle.
template <class T> DEVICE void triangle(const PositionArguments &a) {
    FOR_EACH_PLACE(place) {
        int64_t diagonal = place.index - place.other_index, k = a.scalar ? *(int64_t *)a.scalar : 0;
        place.output<T>() = (a.flag ? diagonal >= k : diagonal <= k) ? place.input<T>() : T{};
    }
}

// The input is the start, and the other the step.
template <class T> DEVICE void range(const PositionArguments &a) {
    FOR_EACH_PLACE(place) {
        auto start = widen(place.input<T>()), step = widen(place.other<T>());
        if constexpr (is_real<T>)
            place.output<T>() = convert<T>(start + double(place.index) * step);
        else place.output<T>() = convert<T>(start + place.index * step);
    }
}

// The scalar points to the two values, off and on.
template <class Index, class T> DEVICE void one_hot(const PositionArguments &a) {
    FOR_EACH_PLACE(place) {
        int64_t hot = convert<int64_t>(place.input<Index>());
        place.output<T>() = ((T *)a.scalar)[place.index == (hot < 0 ? hot + place.size() : hot)];
    }
}

// The input is a cache, and the other is `number` new places along the axis. The scalar points to
// where they go, for each position of the other axis. The flag lets them wrap around.
template <class T> DEVICE void update_cache(const PositionArguments &a) {
    FOR_EACH_PLACE(place) {
        int64_t size = place.size(),
                start = a.scalar ? ((int64_t *)a.scalar)[place.other_index] : 0;
        if (a.flag) start = modulo(start, size);
        else if (start < 0 || start > size - a.number)
            report_fault(a.site, start < 0 ? start : greater(start, size), size);
        int64_t step = place.index - start + (a.flag && place.index < start ? size : 0);
        bool is_new = step >= 0 && step < a.number;
        place.other_offset += (step - place.index) * a.other.strides[a.axis];
        place.output<T>() = is_new ? place.other<T>() : place.input<T>();
    }
}

// The same for CacheAppend, where zeros follow the new places. With IN_LANES a position stands for
// LANES aligned elements.
template <class Past, class Rows, class Output, bool IN_LANES>
DEVICE void append_to_cache(const PositionArguments &a) {
    FOR_EACH_PLACE(place) {
        auto copy = [&](const auto *source, bool valid) {
            if constexpr (IN_LANES)
                store_lanes<true>(&place.output<Output>(), 1, LANES, load_aligned(source, valid));
            else place.output<Output>() = valid ? convert<Output>(*source) : Output{};
        };
        int64_t start = ((int64_t *)a.scalar)[place.other_index], step = place.index - start;
        if (start < 0 || start > a.limit) report_fault(a.site, start, a.limit + 1);
        else if (step < 0) copy(global<Past>(a.input.data) + place.input_offset, true);
        else
            copy(global<Rows>(a.other.data) + place.other_offset - start * a.other.strides[a.axis],
                 step < a.number);
    }
}
