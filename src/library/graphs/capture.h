/* Follows stream captures, and remembers where each node came from. */
#pragma once

#include "evidence/sample.h"
#include "heap/nested.h"
#include "model/log.h"

struct node_origin {
    uint32_t stack;
    uint64_t newest_id;          /* of the allocations at that time */
    struct pooled_list *tensors; /* NULL unless it was captured while there were pooled tensors */
    struct sample *source;       /* of a copy from pinned memory */
    struct view *views;          /* of a kernel */
    uint8_t view_count;
};

/* Call these before and after the driver. `stream` is NULL for a stream that is not followed. */
void capture_beginning(struct stream *stream);
void capture_begun(struct stream *stream, bool succeeded);
void capture_ended(struct stream *stream);

/* A capture also ends with its stream. Call this before that goes; if it returns true, call
 * capture_ended(NULL) afterwards. */
bool capture_disown(struct stream *stream);

/* The driver has destroyed the context, and its captures with it. */
void capture_forget_context(struct context *context);

/* The graph that the stream is being captured into, or NULL. */
CUgraph capture_graph(const struct stream *stream);

/* The calling thread has just made or changed the node. */
void capture_note_node(CUgraphNode node);

/* The same for a launch that the stream has captured. This takes over the hold on `tensors`, also
 * if `stream` is NULL because the launch failed. */
void capture_note_last_node(const struct stream *stream, struct pooled_list *tensors,
                            const struct operation *launch);

/* The same for a copy or a memset, if the stream is being captured. */
void capture_note_transfer(const struct stream *stream, struct span source);

/* False if the node's making was not seen. */
bool capture_origin(CUgraphNode node, struct node_origin *origin);

void capture_graph_cloned(CUgraph clone, CUgraph original);
void capture_graph_embedded(CUgraphNode node, CUgraph original);
void capture_graph_destroyed(CUgraph graph);
