/* Reads rows of N_COLUMNS numbers, and prints the surrogate's prediction for each and then the time of one call. */
#include <stdio.h>
#include <time.h>

enum { N_COLUMNS = 4, CALLS = 20000 };

/* surrogate.c, which is generated, defines this. */
void surrogate(const double X[1][N_COLUMNS], double prediction[1]);

int main(void) {
    double X[1][N_COLUMNS] = {{0}}, prediction[1];
    while (scanf("%lf %lf %lf %lf", &X[0][0], &X[0][1], &X[0][2], &X[0][3]) == N_COLUMNS) {
        surrogate(X, prediction);
        printf("%.17g\n", prediction[0]);
    }

    clock_t start = clock();
    for (int call = 0; call < CALLS; call++) {
        surrogate(X, prediction);
    }
    printf("%g\n", (double)(clock() - start) / CLOCKS_PER_SEC / CALLS);
    return 0;
}
