/* The files of web/, which embed.sh joins at build time. A page is the head, the
 * trace's data as JSON, and the tail. Both end with a NUL. */
#ifndef SR_REPORT_PAGE_ASSETS_H
#define SR_REPORT_PAGE_ASSETS_H

extern const unsigned char sr_page_head[];
extern const unsigned char sr_page_tail[];

#endif
