// Every predefined datatype with every operation that MPI allows on it, against plain arithmetic.
#include "cases.h"

#ifdef __SIZEOF_FLOAT128__
typedef __float128 quad;
#else
typedef long double quad;
#endif
typedef __int128 whole;

enum number { NONE, SIGNED, UNSIGNED, TRUTH, REAL, QUAD };

enum group { ORDER = 1, ARITHMETIC = 2, LOGIC = 4, BITS = 8, LOCATION = 16, MOVE = 32, SWAP = 64 };
enum {
    C_INTEGER = ORDER | ARITHMETIC | LOGIC | BITS | SWAP,
    INTEGER = ORDER | ARITHMETIC | BITS | SWAP,
    FLOATING = ORDER | ARITHMETIC,
};

// An element has one part, or two: real and imaginary, or value and index.
struct type {
    const char *name;
    MPI_Datatype handle;
    unsigned groups;
    struct part {
        enum number number;
        int size, offset;
    } parts[2];
};

struct value {
    whole parts[2];
};

static whole load_part(struct part p, const char *element) {
    union {
        whole i;
        float f;
        double d;
        long double l;
        quad q;
    } u = {0};
    memcpy(&u, element + p.offset, p.size);
    if (p.number == QUAD) {
        return (whole)u.q;
    }
    if (p.number == REAL) {
        return p.size == 4 ? (whole)u.f : p.size == 8 ? (whole)u.d : (whole)u.l;
    }
    bool negative = p.number == SIGNED && p.size < 16 && u.i >> (8 * p.size - 1);
    return negative ? u.i - ((whole)1 << 8 * p.size) : u.i;
}

static void store_part(struct part p, char *element, whole n) {
    float f = (float)n;
    double d = (double)n;
    long double l = (long double)n;
    quad q = (quad)n;
    const void *real = p.size == 4 ? (void *)&f : p.size == 8 ? (void *)&d : (void *)&l;
    memcpy(element + p.offset, p.number == QUAD ? (void *)&q : p.number == REAL ? real : (void *)&n, p.size);
}

static struct value load(const struct type *t, const char *element) {
    return (struct value){{load_part(t->parts[0], element), load_part(t->parts[1], element)}};
}

static void store(const struct type *t, char *element, struct value v) {
    store_part(t->parts[0], element, v.parts[0]);
    store_part(t->parts[1], element, v.parts[1]);
}

// Integers use their whole width. Reals are small whole numbers, so that results are exact and pairs often tie.
static void fill(const struct type *t, char *element) {
    for (int i = 0; i < 2; i++) {
        struct part p = t->parts[i];
        whole n = (whole)(int64_t)((uint64_t)random() << 33 ^ (uint64_t)random());
        if (p.number == TRUTH) {
            n &= 1;
        } else if (p.number == REAL || p.number == QUAD || t->groups & LOCATION) {
            n %= 4;
        } else if (random() % 4 == 0) {
            n = 0;
        }
        store_part(p, element, n);
    }
}

static struct value combine(MPI_Op op, struct value x, struct value y) {
    whole a = x.parts[0], b = y.parts[0], i = x.parts[1], j = y.parts[1];
    if (op == MPI_SUM) {
        return (struct value){{a + b, i + j}};
    }
    if (op == MPI_PROD) {
        return (struct value){{(whole)((unsigned __int128)a * b) - i * j, a * j + b * i}};
    }
    if (op == MPI_MAX || op == MPI_MAXLOC) {
        return a > b || (a == b && i < j) ? x : y;
    }
    if (op == MPI_MIN || op == MPI_MINLOC) {
        return a < b || (a == b && i < j) ? x : y;
    }
    if (op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR) {
        return (struct value){{op == MPI_LAND ? a && b : op == MPI_LOR ? a || b : !a != !b}};
    }
    if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR) {
        return (struct value){{op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b}};
    }
    return op == MPI_REPLACE ? y : x;
}

enum { MANY = 37, BYTES = (MANY + 1) * 32 };
enum call { ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_EQUAL, COMPARE_UNEQUAL };

struct trial {
    const struct type *type;
    const char *op_name;
    MPI_Op op;
    enum call call;
    int count, offset;
};

static void compare(struct trial t, const char *what, const char *got, const char *want, int count, MPI_Aint extent) {
    static const char *const calls[] = {"accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap", "compare_and_swap"};
    for (int i = 0; i < count; i++) {
        struct value g = load(t.type, got + i * extent), w = load(t.type, want + i * extent);
        if (!CHECKF(g.parts[0] == w.parts[0] && g.parts[1] == w.parts[1], "%s %s of %d %s at offset %d: %s[%d] is (%lld, %lld), want (%lld, %lld)",
                    calls[t.call], t.op_name, t.count, t.type->name, t.offset, what, i, (long long)g.parts[0],
                    (long long)g.parts[1], (long long)w.parts[0], (long long)w.parts[1])) {
            return;
        }
    }
}

static void try(struct window *w, struct trial t) {
    _Alignas(32) char before[BYTES] = {0}, operand[BYTES] = {0}, fetched[BYTES] = {0}, after[BYTES], want[BYTES], expected[32];
    MPI_Datatype type = t.type->handle;
    MPI_Aint lower, extent, at = w->at[right] + t.offset;
    MPI_Type_get_extent(type, &lower, &extent);
    for (int i = 0; i <= t.count; i++) { // the last one must not change
        fill(t.type, before + i * extent);
        fill(t.type, operand + i * extent);
    }
    memcpy(want, before, BYTES);
    for (int i = 0; i < t.count; i++) {
        store(t.type, want + i * extent, combine(t.op, load(t.type, before + i * extent), load(t.type, operand + i * extent)));
    }
    MPI_Put(before, t.count + 1, type, right, at, t.count + 1, type, w->win);
    MPI_Win_flush(right, w->win);
    if (t.call == ACCUMULATE) {
        MPI_Accumulate(operand, t.count, type, right, at, t.count, type, t.op, w->win);
    } else if (t.call == GET_ACCUMULATE) {
        MPI_Get_accumulate(operand, t.count, type, fetched, t.count, type, right, at, t.count, type, t.op, w->win);
    } else if (t.call == FETCH_AND_OP) {
        MPI_Fetch_and_op(operand, fetched, type, right, at, t.op, w->win);
    } else {
        memcpy(expected, before, sizeof expected);
        expected[0] = (char)(expected[0] ^ (t.call == COMPARE_UNEQUAL));
        MPI_Compare_and_swap(operand, expected, fetched, type, right, at, w->win);
    }
    MPI_Win_flush(right, w->win);
    MPI_Get(after, t.count + 1, type, right, at, t.count + 1, type, w->win);
    MPI_Win_flush(right, w->win);
    compare(t, "target", after, want, t.count + 1, extent);
    if (t.call != ACCUMULATE) {
        compare(t, "result", fetched, before, t.count, extent);
    }
}

static void try_operations(struct window *w, const struct type *t, int offset) {
#define OP(op, group) {#op, op, group}
    const struct {
        const char *name;
        MPI_Op op;
        unsigned group;
    } ops[] = {
        OP(MPI_MAX, ORDER), OP(MPI_MIN, ORDER), OP(MPI_SUM, ARITHMETIC), OP(MPI_PROD, ARITHMETIC),
        OP(MPI_LAND, LOGIC), OP(MPI_LOR, LOGIC), OP(MPI_LXOR, LOGIC),
        OP(MPI_BAND, BITS), OP(MPI_BOR, BITS), OP(MPI_BXOR, BITS),
        OP(MPI_MAXLOC, LOCATION), OP(MPI_MINLOC, LOCATION), OP(MPI_REPLACE, MOVE), OP(MPI_NO_OP, MOVE),
    };
    for (int i = 0; i < COUNT(ops); i++) {
        if (!((t->groups | MOVE) & ops[i].group)) {
            continue;
        }
        if (ops[i].op != MPI_NO_OP) {
            try(w, (struct trial){t, ops[i].name, ops[i].op, ACCUMULATE, offset ? 1 : MANY, offset});
        }
        try(w, (struct trial){t, ops[i].name, ops[i].op, GET_ACCUMULATE, MANY, offset});
        try(w, (struct trial){t, ops[i].name, ops[i].op, FETCH_AND_OP, 1, offset});
    }
    if (t->groups & SWAP) {
        try(w, (struct trial){t, "that matches", MPI_REPLACE, COMPARE_EQUAL, 1, offset});
        try(w, (struct trial){t, "that differs", MPI_NO_OP, COMPARE_UNEQUAL, 1, offset});
    }
}

static void try_types(const struct type *types, int count) {
    for (enum flavor flavor = CREATE; flavor <= ALLOCATE; flavor++) {
        struct window w = open_window(flavor, BYTES + 32);
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < count; i++) {
            int size = 0; // an optional type that this MPI lacks is null, or empty
            if (types[i].handle != MPI_DATATYPE_NULL) {
                MPI_Type_size(types[i].handle, &size);
            }
            if (size > 0) {
                try_operations(&w, &types[i], 0);
            }
            if (size > 0 && !bare) {
                try_operations(&w, &types[i], 3);
            }
        }
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

#define ONE(handle, groups, number, size) {#handle, handle, groups, {{number, size, 0}, {NONE, 0, 0}}}
#define TWO(handle, groups, number, size) {#handle, handle, groups, {{number, size, 0}, {number, size, size}}}
#define C_SIGNED(handle, type) {#handle, handle, C_INTEGER, {{SIGNED, sizeof(type), 0}, {NONE, 0, 0}}}
#define C_UNSIGNED(handle, type) {#handle, handle, C_INTEGER, {{UNSIGNED, sizeof(type), 0}, {NONE, 0, 0}}}
#define WITH_INT(handle, number, type)                                                             \
    {#handle, handle, LOCATION, {{number, sizeof(type), 0}, {SIGNED, sizeof(int), (sizeof(type) + 3) / 4 * 4}}}

CASE(types_of_c, PORTABLE) {
    const struct type types[] = {
        C_SIGNED(MPI_SIGNED_CHAR, char), C_UNSIGNED(MPI_UNSIGNED_CHAR, char),
        C_SIGNED(MPI_SHORT, short), C_UNSIGNED(MPI_UNSIGNED_SHORT, short),
        C_SIGNED(MPI_INT, int), C_UNSIGNED(MPI_UNSIGNED, int),
        C_SIGNED(MPI_LONG, long), C_UNSIGNED(MPI_UNSIGNED_LONG, long),
        C_SIGNED(MPI_LONG_LONG, long long), C_UNSIGNED(MPI_UNSIGNED_LONG_LONG, long long),
        C_SIGNED(MPI_INT8_T, int8_t), C_UNSIGNED(MPI_UINT8_T, int8_t),
        C_SIGNED(MPI_INT16_T, int16_t), C_UNSIGNED(MPI_UINT16_T, int16_t),
        C_SIGNED(MPI_INT32_T, int32_t), C_UNSIGNED(MPI_UINT32_T, int32_t),
        C_SIGNED(MPI_INT64_T, int64_t), C_UNSIGNED(MPI_UINT64_T, int64_t),
        ONE(MPI_AINT, INTEGER, SIGNED, 8), ONE(MPI_OFFSET, INTEGER, SIGNED, 8), ONE(MPI_COUNT, INTEGER, SIGNED, 8),
        ONE(MPI_FLOAT, FLOATING, REAL, 4), ONE(MPI_DOUBLE, FLOATING, REAL, 8), ONE(MPI_LONG_DOUBLE, FLOATING, REAL, 16),
        TWO(MPI_C_FLOAT_COMPLEX, ARITHMETIC, REAL, 4), TWO(MPI_CXX_FLOAT_COMPLEX, ARITHMETIC, REAL, 4),
        TWO(MPI_C_DOUBLE_COMPLEX, ARITHMETIC, REAL, 8), TWO(MPI_CXX_DOUBLE_COMPLEX, ARITHMETIC, REAL, 8),
        TWO(MPI_C_LONG_DOUBLE_COMPLEX, ARITHMETIC, REAL, 16), TWO(MPI_CXX_LONG_DOUBLE_COMPLEX, ARITHMETIC, REAL, 16),
        ONE(MPI_C_BOOL, LOGIC | SWAP, TRUTH, 1), ONE(MPI_CXX_BOOL, LOGIC | SWAP, TRUTH, 1),
        ONE(MPI_BYTE, BITS | SWAP, UNSIGNED, 1), ONE(MPI_CHAR, MOVE, UNSIGNED, 1), ONE(MPI_WCHAR, MOVE, UNSIGNED, 4),
    };
    try_types(types, COUNT(types));
}

CASE(types_of_pairs, PORTABLE) {
    const struct type types[] = {
        WITH_INT(MPI_SHORT_INT, SIGNED, short), WITH_INT(MPI_2INT, SIGNED, int), WITH_INT(MPI_LONG_INT, SIGNED, long),
        WITH_INT(MPI_FLOAT_INT, REAL, float), WITH_INT(MPI_DOUBLE_INT, REAL, double), WITH_INT(MPI_LONG_DOUBLE_INT, REAL, long double),
        TWO(MPI_2INTEGER, LOCATION, SIGNED, 4), TWO(MPI_2REAL, LOCATION, REAL, 4), TWO(MPI_2DOUBLE_PRECISION, LOCATION, REAL, 8),
    };
    try_types(types, COUNT(types));
}

CASE(types_of_fortran, PORTABLE) {
    MPI_Datatype f90_integer, f90_real, f90_complex;
    f90_integer = f90_real = f90_complex = MPI_DATATYPE_NULL;
    if (!bare) { // MPICH does not count them as predefined
        MPI_Type_create_f90_integer(15, &f90_integer);
        MPI_Type_create_f90_real(12, MPI_UNDEFINED, &f90_real);
        MPI_Type_create_f90_complex(5, MPI_UNDEFINED, &f90_complex);
    }
    const struct type types[] = {
        ONE(MPI_INTEGER, INTEGER, SIGNED, 4), ONE(MPI_INTEGER1, INTEGER, SIGNED, 1), ONE(MPI_INTEGER2, INTEGER, SIGNED, 2),
        ONE(MPI_INTEGER4, INTEGER, SIGNED, 4), ONE(MPI_INTEGER8, INTEGER, SIGNED, 8),
        ONE(MPI_REAL, FLOATING, REAL, 4), ONE(MPI_DOUBLE_PRECISION, FLOATING, REAL, 8),
        ONE(MPI_REAL4, FLOATING, REAL, 4), ONE(MPI_REAL8, FLOATING, REAL, 8),
        TWO(MPI_COMPLEX, ARITHMETIC, REAL, 4), TWO(MPI_DOUBLE_COMPLEX, ARITHMETIC, REAL, 8),
        TWO(MPI_COMPLEX8, ARITHMETIC, REAL, 4), TWO(MPI_COMPLEX16, ARITHMETIC, REAL, 8),
        ONE(MPI_LOGICAL, LOGIC | (bare ? 0 : SWAP), TRUTH, 4), ONE(MPI_CHARACTER, MOVE, UNSIGNED, 1),
        ONE(f90_integer, INTEGER & ~SWAP, SIGNED, 8), ONE(f90_real, FLOATING, REAL, 8), TWO(f90_complex, ARITHMETIC, REAL, 4),
#ifdef MPI_LOGICAL1
        ONE(MPI_LOGICAL1, LOGIC, TRUTH, 1), ONE(MPI_LOGICAL2, LOGIC, TRUTH, 2),
        ONE(MPI_LOGICAL4, LOGIC, TRUTH, 4), ONE(MPI_LOGICAL8, LOGIC, TRUTH, 8),
#endif
#if defined MPI_REAL16 && defined MPI_COMPLEX32
        ONE(MPI_REAL16, FLOATING, QUAD, 16), TWO(MPI_COMPLEX32, ARITHMETIC, QUAD, 16),
#endif
    };
    try_types(types, COUNT(types));
}
