// Constant expressions, with C's operators and precedence.
#include "translate/ptx/lexer.h"

#include "translate/abi.h"

static const char operators[] = "* / % + - << >> < > <= >= == != & ^ | && ||";
static const uint8_t precedences[] = {10, 10, 10, 9, 9, 8, 8, 7, 7, 7, 7, 6, 6, 5, 4, 3, 2, 1};

static double as_double(tw_number number)
{
    const uint32_t narrow = (uint32_t)number.bits;
    float single;
    double wide;
    memcpy(&single, &narrow, sizeof single);
    memcpy(&wide, &number.bits, sizeof wide);
    return number.kind == TW_TOKEN_F32   ? single
           : number.kind == TW_TOKEN_F64 ? wide
                                         : (double)(int64_t)number.bits;
}

uint64_t tw_number_as_float(tw_number number, unsigned bits)
{
    if (number.kind == (bits == 32 ? TW_TOKEN_F32 : TW_TOKEN_F64))
        return number.bits;
    const double wide = as_double(number);
    const float single = (float)wide;
    uint32_t narrow;
    memcpy(&narrow, &single, sizeof narrow);
    memcpy(&number.bits, &wide, sizeof wide);
    return bits == 32 ? narrow : number.bits;
}

static tw_number integer(uint64_t bits)
{
    return (tw_number){TW_TOKEN_INTEGER, bits};
}

// Works out every operator's result, in the order of `operators`, and picks one.
static tw_number apply(tw_lexer *lexer, size_t which, tw_number left, tw_number right)
{
    if (left.kind != TW_TOKEN_INTEGER || right.kind != TW_TOKEN_INTEGER) {
        const double x = as_double(left), y = as_double(right), results[] = {x * y, x / y, 0, x + y, x - y};
        if (which >= TW_COUNT(results) || which == 2)
            tw_reject(lexer, TW_INVALID_PTX, "this operator needs integers");
        else
            memcpy(&left.bits, &results[which], sizeof left.bits);
        return (tw_number){TW_TOKEN_F64, left.bits};
    }
    const uint64_t x = left.bits, y = right.bits;
    const int64_t sx = (int64_t)x, sy = (int64_t)y;
    if (!y && (which == 1 || which == 2))
        tw_reject(lexer, TW_INVALID_PTX, "a constant is divided by zero");
    const uint64_t quotient = sy == -1 || !sy ? -x : (uint64_t)(sx / sy);
    const uint64_t results[] = {
        x * y,     quotient,  y ? x % y : 0, x + y,      x - y,  x << (y & 63), (uint64_t)(sx >> (y & 63)),
        (sx < sy), (sx > sy), (sx <= sy),    (sx >= sy), x == y, x != y,        x & y,
        x ^ y,     x | y,     x && y,        x || y};
    return integer(results[which]);
}

static tw_number parse_term(tw_lexer *lexer);

static tw_number parse_prefixed(tw_lexer *lexer, char prefix)
{
    if (prefix == '(' && tw_accept_dotted(lexer, "s64 u64") >= 0) {
        tw_expect(lexer, ")");
        return parse_term(lexer);
    }
    tw_number number = prefix == '(' ? tw_parse_constant(lexer) : parse_term(lexer);
    if (prefix == '(')
        tw_expect(lexer, ")");
    else if (prefix == '-' && number.kind != TW_TOKEN_INTEGER)
        number.bits ^= (uint64_t)1 << (number.kind == TW_TOKEN_F32 ? 31 : 63);
    else if (prefix != '+')
        number = integer(prefix == '-' ? -number.bits : prefix == '~' ? ~number.bits : !number.bits);
    return number;
}

static tw_number parse_term(tw_lexer *lexer)
{
    tw_number number = {lexer->token, lexer->bits};
    if (lexer->token == TW_TOKEN_MARK && tw_word_among(lexer->word, "( - + ~ !") >= 0) {
        const char prefix = lexer->word.text[0];
        tw_advance(lexer);
        number = tw_descend(lexer) ? parse_prefixed(lexer, prefix) : integer(0);
        lexer->depth--;
        return number;
    }
    if (lexer->token == TW_TOKEN_NAME && tw_word_is(lexer->word, "WARP_SZ")) {
        number = integer(TW_WARP_LANES);
    } else if (lexer->token < TW_TOKEN_INTEGER || lexer->token > TW_TOKEN_F64) {
        tw_expected(lexer, "a number");
        number = integer(0);
    }
    tw_advance(lexer);
    return number;
}

static tw_number parse_binary(tw_lexer *lexer, unsigned above)
{
    tw_number left = parse_term(lexer);
    while (lexer->token == TW_TOKEN_MARK && !strchr(",;]}", lexer->word.text[0])) {
        const int which = tw_word_among(lexer->word, operators);
        if (which < 0 || precedences[which] <= above)
            break;
        tw_advance(lexer);
        left = apply(lexer, (size_t)which, left, parse_binary(lexer, precedences[which]));
    }
    return left;
}

tw_number tw_parse_constant(tw_lexer *lexer)
{
    tw_number number = parse_binary(lexer, 0);
    if (!tw_accept(lexer, "?"))
        return number;
    if (tw_descend(lexer)) {
        const tw_number yes = tw_parse_constant(lexer);
        tw_expect(lexer, ":");
        const tw_number no = tw_parse_constant(lexer);
        number = number.bits ? yes : no;
    }
    lexer->depth--;
    return number;
}

uint64_t tw_parse_integer(tw_lexer *lexer)
{
    const tw_number number = tw_parse_constant(lexer);
    if (number.kind != TW_TOKEN_INTEGER)
        tw_reject(lexer, TW_INVALID_PTX, "expected an integer");
    return number.bits;
}
