/* First comes the length of a round. A record is then its gap from the one before, its length, a
 * bit for each further word that differs from a round before, and those differences. */
#include "report/explain/packing.h"

#include "base/array.h"

#include <string.h>

#define WORD_BYTES 8
#define TIME_WORDS 2
#define LONGEST_ROUND 6
#define SAMPLED_RECORDS 24

static const uint8_t zeros[SR_MAX_PACKED_RECORD_BYTES];

static inline uint64_t word_at(const uint8_t *record, size_t index)
{
    uint64_t word;

    memcpy(&word, record + index * WORD_BYTES, WORD_BYTES);
    return word;
}

static inline uint64_t differing_words(const uint8_t *record, const uint8_t *model, size_t words)
{
    uint64_t bits = 0;

    for (size_t i = words; i-- > TIME_WORDS;)
        bits = bits << 1 | (word_at(record, i) != word_at(model, i));
    return bits;
}

static size_t find_round(const uint8_t *records, size_t count, size_t record_bytes)
{
    size_t best = 1, least = SIZE_MAX;

    for (size_t round = 1; round <= LONGEST_ROUND && count > 2 * (size_t)LONGEST_ROUND; round++) {
        size_t differences = 0;

        for (size_t i = count - SR_MIN(count - LONGEST_ROUND, SAMPLED_RECORDS); i < count; i++)
            differences += (size_t)__builtin_popcountll(
                differing_words(records + i * record_bytes, records + (i - round) * record_bytes,
                                record_bytes / WORD_BYTES));
        if (differences < least) {
            least = differences;
            best = round;
        }
    }
    return best;
}

static inline uint8_t *store_difference(uint8_t *at, uint64_t difference)
{
    return sr_store_varint(at, difference << 1 ^ (0 - (difference >> 63)));
}

void sr_pack_records(struct sr_buffer *out, const void *records, size_t count, size_t record_bytes)
{
    size_t words = record_bytes / WORD_BYTES, round = find_round(records, count, record_bytes);
    const uint8_t *record = records;
    uint64_t end = 0;

    sr_put_varint(out, round);
    for (size_t i = 0; i < count; i++, record += record_bytes) {
        const uint8_t *model = i < round ? zeros : record - round * record_bytes;
        uint64_t bits = differing_words(record, model, words);
        uint8_t *room = sr_buffer_room(out, (words + 1) * SR_MAX_VARINT_BYTES), *at = room;

        if (!room)
            return;
        at = store_difference(at, word_at(record, 0) - end);
        end = word_at(record, 1);
        at = sr_store_varint(sr_store_varint(at, end - word_at(record, 0)), bits);
        for (; bits; bits &= bits - 1) {
            size_t word = TIME_WORDS + (size_t)__builtin_ctzll(bits);

            at = store_difference(at, word_at(record, word) - word_at(model, word));
        }
        out->size += (size_t)(at - room);
    }
}

static inline uint64_t take_difference(const uint8_t **at)
{
    uint64_t number = sr_load_varint(at);

    return number >> 1 ^ (0 - (number & 1));
}

void sr_unpack_records(const uint8_t *packed, void *records, size_t count, size_t record_bytes)
{
    size_t round = (size_t)sr_load_varint(&packed);
    uint64_t times[TIME_WORDS] = {0};
    uint8_t *record = records;

    for (size_t i = 0; i < count; i++, record += record_bytes) {
        memcpy(record, i < round ? zeros : record - round * record_bytes, record_bytes);
        times[0] = times[1] + take_difference(&packed);
        times[1] = times[0] + sr_load_varint(&packed);
        memcpy(record, times, sizeof(times));
        for (uint64_t bits = sr_load_varint(&packed); bits; bits &= bits - 1) {
            size_t index = TIME_WORDS + (size_t)__builtin_ctzll(bits);
            uint64_t word = word_at(record, index) + take_difference(&packed);

            memcpy(record + index * WORD_BYTES, &word, WORD_BYTES);
        }
    }
}
