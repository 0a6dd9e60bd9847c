// Branches and loops that differ from lane to lane, including graphs that no ifs and loops can express.
#include "twin.cuh"

HD u32 nested_exits(u32 t)
{
    u32 sum = t;
    for (u32 i = 0; i < t % 11; i++) {
        for (u32 j = 0; j < 9; j++) {
            u32 roll = mix(sum + j) % 23;
            if (roll == 0)
                return ~sum;
            if (roll == 1)
                goto done;
            if (roll == 2)
                goto next;
            if (roll == 3)
                break;
            if (roll < 9)
                continue;
            sum = sum * 3 + roll;
        }
        sum ^= i << 8;
    next:;
    }
    sum += 5;
done:
    return sum;
}

HD u32 interpret(u32 t)
{
    u32 a = t, b = 1;
    for (u32 step = 0; step < 40; step++)
        switch (mix(t * 64 + step) % 12) {
        case 0:
            a += b;
        case 1:
            b ^= a;
            break;
        case 2:
            a = mix(a);
            break;
        case 3:
            step++;
            continue;
        case 4:
            while (a % 4)
                a = mix(a + 1);
            break;
        case 5:
            if (b % 16 == 0)
                return a;
        case 6:
            b += 77;
            break;
        case 7:
            a -= step;
            break;
        case 9:
            b = b << 3 | a >> 29;
            break;
        default:
            a ^= b;
        }
    return a + b;
}

// A loop with three entries.
HD u32 irreducible(u32 t)
{
    u32 x = t, fuel = t % 29;
    if (t % 3 == 1)
        goto second;
    if (t % 3 == 2)
        goto third;
first:
    x = mix(x);
    if (x % 4 == 0)
        goto third;
second:
    x = mix(x + fuel) ^ 0x55;
    if (fuel-- == 0)
        return x;
    if (x % 3 == 0)
        goto first;
third:
    x = mix(x * 5) + t;
    if (x % 2)
        goto second;
    x += 9;
    goto first;
}

// The values swap on the back edge, which breaks a translator that assigns them one after another.
HD u32 rotate_values(u32 t)
{
    u32 a = t, b = 2 * t + 1, c = 7;
#pragma unroll 1
    for (u32 i = 0; i < t % 13; i++) {
        u32 old = a;
        a = b, b = c, c = old;
    }
    return a + 1000 * b + 1000000 * c;
}

// Long enough to be printed with its test last. What follows it needs values of the last turn and of the one
// before.
HD u32 long_body(u32 t)
{
    u32 before = 0, x = t, turn = 0;
#pragma unroll 1
    do {
        before = x;
#pragma unroll
        for (u32 i = 0; i < 80; i++)
            x = mix(x + i);
        if (x % 11 == 0)
            return turn;
    } while (++turn < t % 4);
    return before ^ x * turn;
}

HD void graphs(Log &log, u32 t)
{
    SAME(nested_exits(t));
    SAME(interpret(t));
    SAME(irreducible(t));
    SAME(rotate_values(t));
    SAME(long_body(t));

    // Some drivers end a loop silently after 65,535 iterations.
    u32 x = t;
#pragma unroll 1
    for (u32 i = 0; i < (t % 100 == 7 ? 70000 : 3); i++)
        x = mix(x);
    SAME(x);
    if (t % 5 == 0)
        return;
    SAME(t);
}

int main()
{
    TWIN(graphs, 5, 100);
    return finish();
}
