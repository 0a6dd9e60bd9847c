#include "translate/front/front.h"

const tw_form tw_matrix_forms[] = {{0}};
