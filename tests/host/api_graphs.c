// Graphs that are built node by node.
#include <stdlib.h>
#include <time.h>

#include "tests/conformance/random.h"
#include "tests/host/api.h"

static CUgraphNode add_copy(CUgraph graph, CUgraphNode before, CUdeviceptr to, CUdeviceptr from)
{
    CUgraphNode node = NULL;
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .srcDevice = from,
                          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .dstDevice = to,
                          .WidthInBytes = 4,
                          .Height = 1,
                          .Depth = 1};
    OK(cuGraphAddMemcpyNode(&node, graph, before ? &before : NULL, before != NULL, &copy, context));
    return node;
}

static void add_hundred(void *word)
{
    *(unsigned *)word += 100;
}

static void every_kind_of_node_runs_in_order(void **state)
{
    (void)state;
    CUgraph graph = new_graph(), child = new_graph();
    CUdeviceptr word = new_words(2, 0);
    unsigned host = 0;
    CUevent event;
    CUgraphNode node;
    // CUDA may read pageable memory before the host function has run.
    OK(cuMemHostRegister(&host, sizeof host, 0));
    OK(cuEventCreate(&event, 0));
    add_step(child, add_step(child, NULL, word, 1), word, 2);
    OK(cuGraphAddMemsetNode(&node, graph, NULL, 0, &(CUDA_MEMSET_NODE_PARAMS){word, 4, 5, 4, 1, 1}, context));
    OK(cuGraphAddChildGraphNode(&node, graph, (CUgraphNode[]){node}, 1, child));
    node = add_copy(graph, node, (CUdeviceptr)&host, word);
    OK(cuGraphAddHostNode(&node, graph, (CUgraphNode[]){node}, 1,
                          &(CUDA_HOST_NODE_PARAMS){add_hundred, &host}));
    OK(cuGraphAddEmptyNode(&node, graph, (CUgraphNode[]){node}, 1));
    node = add_step(graph, add_copy(graph, node, word + 4, (CUdeviceptr)&host), word + 4, 3);
    OK(cuGraphAddEventRecordNode(&node, graph, (CUgraphNode[]){node}, 1, event));
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphDestroy(graph) | cuGraphDestroy(child));
    for (int round = 0; round < 3; round++) {
        host = 0;
        OK(cuGraphLaunch(executable, new_stream(CU_STREAM_NON_BLOCKING)));
        OK(cuEventSynchronize(event));
        EQUAL(host, 150);
        EQUAL(read_word(word + 4), 453);
    }
    OK(cuGraphExecDestroy(executable));
    OK(cuMemHostUnregister(&host));
}

// Each node copies one earlier node's word and steps it, so that a wrong order gives a wrong word.
static void random_graphs_respect_their_edges(void **state)
{
    (void)state;
    enum {
        NODES = 60
    };
    uint64_t seed = 4;
    CUgraph graph = new_graph();
    CUgraphNode last[NODES] = {0};
    unsigned expected[NODES] = {1}, found[NODES];
    CUdeviceptr words = new_words(NODES, 1);
    for (size_t i = 1; i < NODES; i++) {
        size_t from = random_below(&seed, (uint32_t)i), other = random_below(&seed, (uint32_t)i);
        CUgraphNode copy = add_copy(graph, last[from], words + 4 * i, words + 4 * from);
        if (other && other != from)
            OK(cuGraphAddDependencies(graph, &last[other], &copy, NULL, 1));
        last[i] = add_step(graph, copy, words + 4 * i, (unsigned)i);
        expected[i] = 3 * expected[from] + (unsigned)i;
    }
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphLaunch(executable, NULL));
    OK(cuMemcpyDtoH(found, words, sizeof found));
    assert_memory_equal(found, expected, sizeof found);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
}

static void a_graph_tells_its_shape(void **state)
{
    (void)state;
    CUgraph graph = new_graph(), clone;
    CUdeviceptr word = new_words(1, 1);
    CUgraphNode first = add_step(graph, NULL, word, 1), second = add_step(graph, first, word, 2);
    CUgraphNode from[3], to[3], twin;
    size_t count = 3;
    OK(cuGraphGetEdges(graph, from, to, NULL, &count));
    EQUAL(count == 1 && from[0] == first && to[0] == second && !from[1], true);
    OK(cuGraphGetNodes(graph, NULL, &count));
    EQUAL(count, 2);
    OK(cuGraphGetRootNodes(graph, from, &count));
    EQUAL(count == 1 && from[0] == first, true);
    FAILS(cuGraphAddDependencies(graph, &first, &second, NULL, 1), INVALID_VALUE);
    FAILS(cuGraphRemoveDependencies(graph, &second, &first, NULL, 1), INVALID_VALUE);
    FAILS(cuGraphHostNodeGetParams(first, &(CUDA_HOST_NODE_PARAMS){0}), INVALID_VALUE);

    CUDA_KERNEL_NODE_PARAMS kernel = {0};
    OK(cuGraphClone(&clone, graph));
    OK(cuGraphNodeFindInClone(&twin, second, clone));
    OK(cuGraphKernelNodeSetParams(second, STEP(word, 9)));
    OK(cuGraphKernelNodeGetParams(twin, &kernel));
    EQUAL(kernel.func == step && *(unsigned *)kernel.kernelParams[0] == 2, true);
    FAILS(cuGraphAddEmptyNode(from, graph, &twin, 1), INVALID_VALUE);
    kernel.blockDimX = 2000;
    FAILS(cuGraphKernelNodeSetParams(twin, &kernel), INVALID_VALUE);

    CUgraphExec executable;
    OK(cuGraphAddDependencies(graph, &second, &first, NULL, 1));
    FAILS(cuGraphInstantiate(&executable, graph, 0), INVALID_VALUE);
    OK(cuGraphDestroyNode(first));
    executable = instantiate(graph);
    EQUAL(run_from_one(executable, word), 12);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph) | cuGraphDestroy(clone));
}

static void many_nodes_can_be_destroyed(void **state)
{
    (void)state;
    const size_t leaves = 5000;
    CUgraph graph = new_graph(), clone;
    CUdeviceptr word = new_words(1, 0);
    CUgraphNode first = add_step(graph, NULL, word, 1), twin, left[3];
    CUgraphNode *nodes = calloc(leaves, sizeof(CUgraphNode));
    for (size_t i = 0; i < leaves; i++)
        OK(cuGraphAddEmptyNode(&nodes[i], graph, &first, 1));
    CUgraphNode last = add_step(graph, first, word, 2);
    OK(cuGraphAddDependencies(graph, nodes, &last, NULL, 1));
    OK(cuGraphClone(&clone, graph));
    for (size_t i = 0; i < leaves; i++) {
        OK(cuGraphNodeFindInClone(&twin, nodes[i], clone));
        OK(cuGraphDestroyNode(twin));
    }
    FAILS(cuGraphNodeFindInClone(&twin, nodes[0], clone), INVALID_VALUE);
    for (size_t i = 1; i < leaves; i++)
        OK(cuGraphDestroyNode(nodes[i]));
    size_t count = 3;
    OK(cuGraphNodeGetDependencies(last, left, NULL, &count));
    EQUAL(count == 2 && left[0] == first && left[1] == nodes[0], true);
    const CUgraph both[] = {graph, clone};
    for (size_t i = 0; i < 2; i++) {
        CUgraphExec executable = instantiate(both[i]);
        EQUAL(run_from_one(executable, word), 14);
        OK(cuGraphExecDestroy(executable));
    }
    OK(cuGraphDestroy(graph) | cuGraphDestroy(clone));
    free(nodes);
}

static void updates_affect_only_later_launches(void **state)
{
    (void)state;
    CUgraph graph = new_graph(), other = new_graph();
    CUdeviceptr word = new_words(1, 1);
    CUgraphNode first = add_step(graph, NULL, word, 1), second = add_step(graph, first, word, 2);
    CUgraphExec executable = instantiate(graph);
    EQUAL(run_from_one(executable, word), 14);
    sem_t gate;
    hold(NULL, &gate);
    OK(cuGraphLaunch(executable, NULL));
    OK(cuGraphExecKernelNodeSetParams(executable, second, STEP(word, 7)));
    OK(cuGraphLaunch(executable, NULL));
    sem_post(&gate);
    EQUAL(read_word(word), 9 * (9 * 14 + 5) + 10);

    CUgraphExecUpdateResultInfo info;
    CUgraphNode root = add_step(other, NULL, word, 10);
    FAILS(cuGraphExecUpdate(executable, other, &info), GRAPH_EXEC_UPDATE_FAILURE);
    EQUAL(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
    add_step(other, root, word, 20);
    OK(cuGraphExecUpdate(executable, other, &info));
    EQUAL(run_from_one(executable, word), 59);
    OK(cuGraphNodeSetEnabled(executable, first, 0));
    EQUAL(run_from_one(executable, word), 23);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph) | cuGraphDestroy(other));
}

// Two steps on the word, and one on the next, whose nodes are made in the given order.
static CUgraph new_chains(CUdeviceptr word, const unsigned order[3], unsigned addend, CUgraphNode nodes[3])
{
    CUgraph graph = new_graph();
    for (size_t i = 0; i < 3; i++)
        nodes[order[i]] = add_step(graph, NULL, word + (order[i] == 2 ? 4 : 0), addend + order[i]);
    OK(cuGraphAddDependencies(graph, &nodes[0], &nodes[1], NULL, 1));
    return graph;
}

static void an_update_pairs_nodes_by_their_edges(void **state)
{
    (void)state;
    CUdeviceptr word = new_words(2, 0);
    CUgraphNode nodes[3], others[3];
    CUgraphExecUpdateResultInfo info;
    CUgraph graph = new_chains(word, (unsigned[]){0, 1, 2}, 0, nodes);
    CUgraph swapped = new_chains(word, (unsigned[]){2, 0, 1}, 0, others);
    CUgraphExec executable = instantiate(graph);
    FAILS(cuGraphExecUpdate(executable, swapped, &info), GRAPH_EXEC_UPDATE_FAILURE);
    EQUAL(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
    EQUAL(info.errorNode == others[1] || info.errorNode == others[2], true);

    CUgraph reordered = new_chains(word, (unsigned[]){1, 2, 0}, 10, others);
    OK(cuGraphExecUpdate(executable, reordered, &info));
    EQUAL(run_from_one(executable, word), 3 * 13 + 11);
    OK(cuGraphExecKernelNodeSetParams(executable, nodes[0], STEP(word, 0)));
    EQUAL(run_from_one(executable, word), 3 * 3 + 11);
    OK(cuGraphKernelNodeSetAttribute(others[0], CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                     &(CUkernelNodeAttrValue){.cooperative = 1}));
    FAILS(cuGraphExecUpdate(executable, reordered, &info), GRAPH_EXEC_UPDATE_FAILURE);
    EQUAL(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED);
    EQUAL(info.errorNode, others[0]);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph) | cuGraphDestroy(swapped) |
       cuGraphDestroy(reordered));
}

static void launches_of_one_graph_follow_each_other(void **state)
{
    (void)state;
    CUgraph graph = new_graph();
    CUdeviceptr word = new_words(1, 1);
    CUstream held = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    add_step(graph, NULL, word, 1);
    CUgraphExec executable = instantiate(graph);
    EQUAL(run_from_one(executable, word), 4);
    sem_t gate;
    hold(held, &gate);
    OK(cuGraphLaunch(executable, held));
    OK(cuGraphLaunch(executable, other));
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    EQUAL(read_word(word), 4);
    sem_post(&gate);
    OK(cuStreamSynchronize(other));
    EQUAL(read_word(word), 40);
}

static CUdeviceptr add_allocation(CUgraph graph, CUgraphNode *node)
{
    CUDA_MEM_ALLOC_NODE_PARAMS wishes = {.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}},
                                         .bytesize = 4};
    OK(cuGraphAddMemAllocNode(node, graph, NULL, 0, &wishes));
    return wishes.dptr;
}

static void graph_memory_lives_until_it_is_freed(void **state)
{
    (void)state;
    CUgraph graph = new_graph(), clone;
    CUgraphNode node;
    CUdeviceptr word = add_allocation(graph, &node);
    add_step(graph, add_copy(graph, node, word, new_words(1, 2)), word, 1);
    FAILS(cuGraphClone(&clone, graph), NOT_SUPPORTED);
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphLaunch(executable, NULL));
    FAILS(cuGraphLaunch(executable, NULL), INVALID_VALUE);
    OK(cuMemFreeAsync(word, NULL));
    OK(cuGraphLaunch(executable, NULL));
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    EQUAL(read_word(word), 7);
    cuuint64_t used = 0;
    OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &used));
    EQUAL(used >= 4, true);
    OK(cuMemFree(word));
    OK(cuDeviceGraphMemTrim(0));
    OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &used));
    EQUAL(used, 0);
}

static void a_graph_frees_what_a_destroyed_one_allocated(void **state)
{
    (void)state;
    CUgraph first = new_graph(), second = new_graph();
    CUgraphNode node;
    CUdeviceptr word = add_allocation(first, &node), result = new_words(1, 0);
    add_copy(first, node, word, new_words(1, 5));
    CUgraphExec executable = instantiate(first);
    OK(cuGraphLaunch(executable, NULL));
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(first));
    CUgraphNode copy = add_copy(second, NULL, result, word);
    FAILS(cuGraphAddMemFreeNode(&node, second, &copy, 1, result), INVALID_VALUE);
    OK(cuGraphAddMemFreeNode(&node, second, &copy, 1, word));
    executable = instantiate(second);
    EQUAL(run_from_one(executable, result), 5);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(second));
    FAILS(cuMemFree(word), INVALID_VALUE);
}

static CUresult move_graph(CUgraph parent, CUgraph child)
{
    CUgraphNodeParams given = {CU_GRAPH_NODE_TYPE_GRAPH,
                               .graph = {child, CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE}};
    return cuGraphAddNode(&(CUgraphNode){NULL}, parent, NULL, NULL, 0, &given);
}

static CUresult add_free(CUgraph graph, CUgraphNode before, CUdeviceptr pointer)
{
    return cuGraphAddMemFreeNode(&(CUgraphNode){NULL}, graph, before ? &before : NULL, before != NULL,
                                 pointer);
}

static void an_allocation_is_freed_by_its_own_graph_or_by_others(void **state)
{
    (void)state;
    CUgraph owner = new_graph(), second = new_graph(), third = new_graph();
    CUgraphNode first, last;
    CUdeviceptr kept = add_allocation(owner, &first), given = add_allocation(owner, &last);
    // A call that fails frees nothing.
    FAILS(add_free(second, first, kept), INVALID_VALUE);
    OK(add_free(owner, first, kept));
    FAILS(add_free(owner, first, kept), INVALID_VALUE);
    FAILS(add_free(second, NULL, kept), INVALID_VALUE);
    OK(add_free(second, NULL, given));
    FAILS(add_free(second, NULL, given), INVALID_VALUE);
    FAILS(add_free(owner, last, given), INVALID_VALUE);
    OK(add_free(third, NULL, given));
    size_t count;
    OK(cuGraphGetNodes(owner, NULL, &count));
    EQUAL(count, 3);
    CUgraphExec executable = instantiate(owner);
    OK(cuGraphDestroy(owner));
    FAILS(add_free(third, NULL, kept), INVALID_VALUE);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(second) | cuGraphDestroy(third));
}

static void a_graph_with_memory_keeps_its_nodes_and_has_one_instance(void **state)
{
    (void)state;
    CUgraph graph = new_graph(), parent = new_graph();
    CUgraphNode allocation, empty;
    CUdeviceptr word = add_allocation(graph, &allocation);
    OK(cuGraphAddEmptyNode(&empty, graph, &allocation, 1));
    FAILS(cuGraphRemoveDependencies(graph, &allocation, &empty, NULL, 1), NOT_SUPPORTED);
    FAILS(cuGraphDestroyNode(empty), NOT_SUPPORTED);
    for (int round = 0; round < 2; round++) {
        CUgraphExec executable = instantiate(graph), second;
        FAILS(cuGraphInstantiate(&second, graph, 0), NOT_SUPPORTED);
        OK(cuGraphExecDestroy(executable));
    }
    OK(move_graph(parent, graph));
    // CUDA's documentation names no error for these.
    EQUAL(add_free(graph, empty, word) != CUDA_SUCCESS, true);
    EQUAL(cuGraphInstantiate(&(CUgraphExec){NULL}, graph, 0) != CUDA_SUCCESS, true);
    OK(cuGraphDestroy(parent));
}

static void a_moved_graph_has_one_parent(void **state)
{
    (void)state;
    CUgraph outer = new_graph(), inner = new_graph(), other = new_graph();
    CUdeviceptr word = new_words(1, 0);
    add_step(inner, NULL, word, 2);
    OK(move_graph(outer, inner));
    FAILS(move_graph(other, inner), NOT_SUPPORTED);
    // CUDA lets a graph own itself or its parent, and then cannot destroy it.
    if (on_telewarp()) {
        FAILS(move_graph(inner, outer), NOT_SUPPORTED);
        FAILS(move_graph(outer, outer), INVALID_VALUE);
    }
    CUgraphExec executable = instantiate(outer);
    EQUAL(run_from_one(executable, word), 5);
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(outer) | cuGraphDestroy(other));
}

static void a_user_object_outlives_the_last_launch(void **state)
{
    (void)state;
    static sem_t destroyed;
    sem_t gate;
    CUgraph graph = new_graph();
    CUuserObject object;
    sem_init(&destroyed, 0, 0);
    add_step(graph, NULL, new_words(1, 1), 1);
    OK(cuUserObjectCreate(&object, &destroyed, open_gate, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphUpload(executable, NULL));
    hold(NULL, &gate);
    OK(cuGraphLaunch(executable, NULL));
    OK(cuGraphExecDestroy(executable) | cuGraphDestroy(graph));
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    EQUAL(sem_trywait(&destroyed), -1);
    sem_post(&gate);
    OK(cuCtxSynchronize());
    EQUAL(sem_timedwait(&destroyed, &(struct timespec){.tv_sec = time(NULL) + 3}), 0);
}

int test_graphs(void)
{
    const struct CMUnitTest graphs[] = {
        API_TEST(every_kind_of_node_runs_in_order),
        API_TEST(random_graphs_respect_their_edges),
        API_TEST(a_graph_tells_its_shape),
        API_TEST(many_nodes_can_be_destroyed),
        API_TEST(updates_affect_only_later_launches),
        API_TEST(an_update_pairs_nodes_by_their_edges),
        API_TEST(launches_of_one_graph_follow_each_other),
        API_TEST(graph_memory_lives_until_it_is_freed),
        API_TEST(a_graph_frees_what_a_destroyed_one_allocated),
        API_TEST(an_allocation_is_freed_by_its_own_graph_or_by_others),
        API_TEST(a_graph_with_memory_keeps_its_nodes_and_has_one_instance),
        API_TEST(a_moved_graph_has_one_parent),
        API_TEST(a_user_object_outlives_the_last_launch),
    };
    return cmocka_run_group_tests(graphs, NULL, NULL);
}
