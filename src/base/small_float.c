// The floating-point formats narrower than 32 bits, described by one table.
#include "base/element.h"

#include <math.h>
#include <string.h>

typedef struct {
    int exponent_bits, mantissa_bits, bias;
    uint16_t largest;  // The bits of the largest finite value.
    uint16_t infinity; // Zero if the format has none.
    uint16_t nan;      // Zero if the format has none; the sign bit alone if it has no minus zero.
} Format;

static const Format formats[ELEMENT_TYPE_COUNT] = {
    [SARD_FLOAT16] = {5, 10, 15, 0x7BFF, 0x7C00, 0x7E00},
    [SARD_BFLOAT16] = {8, 7, 127, 0x7F7F, 0x7F80, 0x7FC0},
    [SARD_FLOAT8_E4M3FN] = {4, 3, 7, 0x7E, 0, 0x7F},
    [SARD_FLOAT8_E4M3FNUZ] = {4, 3, 8, 0x7F, 0, 0x80},
    [SARD_FLOAT8_E5M2] = {5, 2, 15, 0x7B, 0x7C, 0x7E},
    [SARD_FLOAT8_E5M2FNUZ] = {5, 2, 16, 0x7F, 0, 0x80},
    [SARD_FLOAT6_E2M3] = {2, 3, 1, 0x1F, 0, 0},
    [SARD_FLOAT6_E3M2] = {3, 2, 3, 0x1F, 0, 0},
    [SARD_FLOAT4_E2M1] = {2, 1, 1, 0x7, 0, 0},
};

// E8M0 is a bare exponent: no sign, no mantissa, no zero.
enum { E8M0_BIAS = 127, E8M0_LARGEST = 0xFE, E8M0_NAN = 0xFF };

enum { DOUBLE_MANTISSA = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static uint16_t sign_bit(const Format *format) {
    return (uint16_t)(1u << (format->exponent_bits + format->mantissa_bits));
}

double small_float_decode(ElementType type, uint16_t bits) {
    if (type == SARD_FLOAT8_E8M0) return bits == E8M0_NAN ? NAN : power_of_two(bits - E8M0_BIAS);
    const Format *format = &formats[type];
    unsigned sign = sign_bit(format), magnitude = bits & (sign - 1);
    if (format->nan == sign && bits == sign) return NAN;

    int exponent = (int)(magnitude >> format->mantissa_bits);
    unsigned one = 1u << format->mantissa_bits, mantissa = magnitude & (one - 1);
    double number = exponent ? one + mantissa : 2 * mantissa;
    number *= power_of_two(exponent - format->bias - format->mantissa_bits);
    if (magnitude > format->largest) number = magnitude == format->infinity ? INFINITY : NAN;
    return bits & sign ? -number : number;
}

// The bits for a number that is not negative, as if the exponent had no upper limit.
static uint64_t round_magnitude(const Format *format, double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int lowest = 1 - format->bias;
    int exponent = (int)clamp((int64_t)(bits >> DOUBLE_MANTISSA) - DOUBLE_BIAS, lowest, 512);
    double steps = nearbyint(magnitude * power_of_two(format->mantissa_bits - exponent));
    if (steps > UINT16_MAX) return UINT64_MAX;
    // A mantissa that rounds up to the next power of two carries into the exponent.
    return ((uint64_t)(exponent - lowest) << format->mantissa_bits) + (uint64_t)steps;
}

static uint16_t encode_exponent(double number, bool saturate) {
    if (isnan(number)) return E8M0_NAN;
    int exponent = INT16_MAX;
    if (number == 0) exponent = INT16_MIN;
    else if (isfinite(number) && frexp(fabs(number), &exponent) < 0.75) exponent--;
    int biased = exponent + E8M0_BIAS;
    if (!saturate && (biased < 0 || biased > E8M0_LARGEST)) return E8M0_NAN;
    return (uint16_t)clamp(biased, 0, E8M0_LARGEST);
}

uint16_t small_float_encode(ElementType type, double number, bool saturate) {
    if (type == SARD_FLOAT8_E8M0) return encode_exponent(number, saturate);
    const Format *format = &formats[type];
    uint16_t sign = signbit(number) ? sign_bit(format) : 0;
    if (isnan(number)) return format->nan ? format->nan | sign : sign_bit(format) ^ sign;

    uint64_t magnitude = round_magnitude(format, fabs(number));
    if (magnitude == 0 && format->nan == sign_bit(format)) return 0;
    if (magnitude <= format->largest) return (uint16_t)(magnitude | sign);
    if (saturate || !format->nan) return format->largest | sign;
    return (format->infinity ? format->infinity : format->nan) | sign;
}
