/* Pass messages of growing size round the ranks, and check every word. */
#include <mpi.h>
#include <stdio.h>

enum {
    MAX_WORDS = 1 << 18
};

static int outgoing[MAX_WORDS], incoming[MAX_WORDS];

static int count_wrong_words(int rank, int size, int words)
{
    int previous = (rank + size - 1) % size, wrong = 0;
    for (int i = 0; i < words; i++)
        outgoing[i] = rank + i * size + words;
    MPI_Sendrecv(outgoing, words, MPI_INT, (rank + 1) % size, 0, incoming, words, MPI_INT, previous,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < words; i++)
        wrong += incoming[i] != previous + i * size + words;
    return wrong;
}

int main(int argc, char **argv)
{
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int words = 1; words <= MAX_WORDS; words *= 4)
        wrong += count_wrong_words(rank, size, words);
    printf("rank %d of %d: %d wrong words\n", rank, size, wrong);
    MPI_Finalize();
    return wrong != 0;
}
